"""The souls' Nostr keys."""

from typing import TYPE_CHECKING, Any

import click

from identities.errors import UsageError, ZooError
from prime.cli.client import apply_live
from prime.cli.kit import command, group, json_option, read_secret, settings_of
from prime.cli.output import say, show, show_list
from prime.home import Home

if TYPE_CHECKING:
    from identities.keys import Key

keys = group("keys", "List, import and rotate keys.", "zoo keys list", "zoo keys import herald < nsec.txt")


@command("zoo keys list", name="list", under=keys)
@json_option
def list_keys(home: Home, as_json: bool) -> int:
    """Show each soul's public key."""
    from identities.keystore import OPERATIONAL, KeyStore

    settings = settings_of(home)
    store, rows = KeyStore(settings.paths.under(home).kapnet), []
    for name, identity in ({n: s.identity for n, s in settings.fleet.items()} | {OPERATIONAL: OPERATIONAL}).items():
        row: dict[str, Any] = {"name": name, "soul": name, "identity": identity, "npub": None, "pubkey": None}
        try:
            key = store.load(identity)
            rows.append(row | ({"npub": key.npub, "pubkey": key.public} if key else {}))
        except ZooError as error:
            say(f"zoo: {error}")
            rows.append(row | {"error": str(error)})
    show_list(rows, as_json, ["SOUL", "NPUB"], lambda r: [r["name"], "damaged" if "error" in r else r["npub"]], "")
    return int(any("error" in row for row in rows))


@command("zoo keys import herald < nsec.txt", name="import", under=keys)
@click.argument("soul")
def import_key(home: Home, soul: str) -> None:
    """Give a soul, or hermqube, a key in hex or nsec form from standard input. The old one is kept."""
    from identities.keys import Key

    try:
        key = Key.parse(read_secret("Secret key"))
    except ZooError as error:
        raise UsageError(f"that is no secret key: {error}") from None
    _install(home, soul, key)


@command("zoo keys rotate courier", under=keys)
@click.argument("soul")
def rotate(home: Home, soul: str) -> None:
    """Give a soul, or hermqube, a new key. The old one is kept."""
    from identities.keys import Key

    _install(home, soul, Key.generate())


def _install(home: Home, soul: str, key: "Key") -> None:
    from identities.keystore import OPERATIONAL, KeyStore
    from prime.setup import write_first_settings

    write_first_settings(home, say)
    settings = settings_of(home)
    is_identity = soul.lower() in (OPERATIONAL, *(s.identity for s in settings.souls.values()))
    identity = soul.lower() if is_identity else settings.souls[settings.soul_named(soul)].identity
    folder = settings.paths.under(home).kapnet
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if retired := KeyStore(folder).replace(identity, key):
        say(f"The old key is kept in {retired}.")
    apply_live(home)
    show(f"{identity} is now {key.npub}")
