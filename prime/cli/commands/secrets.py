"""Named secrets. They go in by standard input, and no command shows one again."""

import re
from typing import TypedDict

import click

from bridges.host.paths import Home
from prime.cli.decorators import command, group, json_option
from prime.cli.home import initialised, roots_of, soul_named
from prime.cli.output import say, show, show_list
from prime.cli.stdin import read_secret
from prime.control.client import apply_live
from prime.home.secrets import secret_store
from zoolib.errors import UsageError, suggestion

secrets = group("secrets", "Store tokens that souls use and never see.", "zoo secrets list")


class _Listed(TypedDict):
    name: str
    keys: int
    soul: str | None
    host: str | None


@command(
    "zoo secrets set github --host api.github.com < token.txt",
    "zoo secrets set registry --host pkg.example.org --user ada < password.txt",
    "zoo secrets set search --host api.example.org --header 'X-Api-Key: {}' --soul querant < keys.txt",
    name="set",
    under=secrets,
)
@click.argument("name")
@click.option("--host", metavar="HOST", help="Attach it to requests for this host. Plain HTTP needs http://.")
@click.option("--header", metavar="HEADER", help="How to send it.  [default: 'Authorization: Bearer {}']")
@click.option("--query", metavar="NAME", help="Send it as this parameter of the URL.")
@click.option("--user", metavar="NAME", help="Send it as this user's password, by Basic authentication.")
@click.option("--soul", metavar="SOUL", help="For this soul only, not for all that may reach the host.")
def set_secret(
    home: Home, name: str, host: str | None, header: str | None, query: str | None, user: str | None, soul: str | None
) -> None:
    """Store or replace a secret, encrypted. With --host, several lines make a pool that rotates on 401 and 429."""
    from bridges.authority.credentials import BEARER, Credential, origin_of, store_pool
    from bridges.model.keys import MODEL
    from identities.secrets import MASK, garbles_text

    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
        raise UsageError("a secret's name has up to 64 letters, digits, dots, dashes and underscores")
    if name == MODEL:
        raise UsageError("the model's key goes in with `zoo model set --url URL --name NAME --key-stdin`")
    if host is None and (header or query or user or soul):
        raise UsageError("--header, --query, --user and --soul need --host")
    if query is not None:
        if header or user or not re.fullmatch(r"[\w.-]{1,64}", query, re.ASCII):
            raise UsageError("--query takes a parameter's name, such as key, and goes in place of --header and --user")
        header = f"?{query}={{}}"
    if user is not None:
        if header or not re.fullmatch(r"[!-9;-z]{1,200}", user):
            raise UsageError("--user takes one word with no colon, and goes in place of --header")
        header = f"Authorization: Basic {user}:{{}}"
    origin = "" if host is None else origin_of(host if "://" in host else f"https://{host}")
    if origin is None:
        raise UsageError("--host: expected one host, such as api.example.org or http://127.0.0.1:8080")
    initialised(home)
    credential = Credential(name, origin, "web", soul_named(home, soul) if soul else "", header or BEARER)
    secret = read_secret("Secret")
    if origin:
        store_pool(secret_store(roots_of(home)), credential, secret, replacing=lambda entry: _name_of(entry) == name)
    else:
        secret_store(roots_of(home)).replace(lambda entry: _name_of(entry) == name, {name: secret})
    apply_live(home)
    show(f"{name} is stored" + (f", and goes only to {origin}." if origin else "."))
    if garbles_text(secret):
        say(f"It is a plain word or number, which becomes {MASK} in all that souls read and write. Choose another.")


@command("zoo secrets list", name="list", under=secrets)
@json_option
def list_secrets(home: Home, as_json: bool) -> None:
    """List the names, and where each secret may go."""
    from bridges.authority.credentials import credential_of, pools_in

    def cells(row: _Listed) -> list[object]:
        return [row["name"], row["keys"], row["soul"], row["host"]]

    stored = secret_store(roots_of(home)).read()
    rows: list[_Listed] = [{"name": e, "keys": 1, "soul": None, "host": None} for e in stored if not credential_of(e)]
    rows += [
        {"name": c.name, "keys": len(p), "soul": c.soul or None, "host": c.origin} for c, p in pools_in(stored).items()
    ]
    show_list(rows, as_json, ["NAME", ">KEYS", "SOUL", "HOST"], cells, "No secret is stored.")


@command("zoo secrets remove github", under=secrets)
@click.argument("name")
def remove(home: Home, name: str) -> None:
    """Forget a secret, or a whole pool."""
    names = set(map(_name_of, secret_store(roots_of(home)).read()))
    if name not in names:
        raise UsageError(f"there is no secret named {name[:64]!r}. {suggestion(name[:64], names)}")
    secret_store(roots_of(home)).replace(lambda entry: _name_of(entry) == name, {})
    apply_live(home)
    show(f"{name} is forgotten.")


def _name_of(entry: str) -> str:
    from bridges.authority.credentials import credential_of

    credential = credential_of(entry)
    return credential.name if credential else entry
