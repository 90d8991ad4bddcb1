"""The souls' Nostr keys."""

from typing import TYPE_CHECKING, BinaryIO, NotRequired, TypedDict

import click

from bridges.host.paths import Home
from prime.cli.decorators import command, group, json_option
from prime.cli.home import settings_of
from prime.cli.output import Whole, say, show, show_list
from prime.cli.stdin import read_secret
from prime.control.client import apply_live
from zoolib.errors import UsageError, ZooError

if TYPE_CHECKING:
    from identities.keys import Key

keys = group("keys", "Manage keys, and verify signatures.", "zoo keys list", "zoo keys import herald < nsec.txt")


class _RetiredKey(TypedDict):
    npub: str
    pubkey: str
    until: int


class _ListedKey(TypedDict):
    name: str
    soul: str
    identity: str
    npub: str | None
    pubkey: str | None
    retired: list[_RetiredKey]
    error: NotRequired[str]


@command("zoo keys list", name="list", under=keys)
@json_option
def list_keys(home: Home, as_json: bool) -> int:
    """Show each soul's public key, and with --json its retired ones."""
    from identities.keys import encode_name
    from identities.keystore import OPERATIONAL, KeyStore

    settings = settings_of(home)
    store = KeyStore(settings.paths.under(home).kapnet)
    rows: list[_ListedKey] = []
    retired = store.retired()
    for name, identity in ({n: s.identity for n, s in settings.fleet.items()} | {OPERATIONAL: OPERATIONAL}).items():
        former = [
            _RetiredKey(npub=encode_name("npub", bytes.fromhex(old.public)), pubkey=old.public, until=old.until)
            for old in retired
            if old.identity == identity
        ]
        row = _ListedKey(name=name, soul=name, identity=identity, npub=None, pubkey=None, retired=former)
        try:
            if key := store.load(identity):
                row["npub"], row["pubkey"] = key.npub, key.public
        except ZooError as error:
            say(f"zoo: {error}")
            row["error"] = str(error)
        rows.append(row)

    def cells(row: _ListedKey) -> list[object]:
        return [row["name"], "damaged" if "error" in row else row["npub"] and Whole(row["npub"])]

    show_list(rows, as_json, ["SOUL", "NPUB"], cells, "")
    return int(any("error" in row for row in rows))


@command("zoo keys import herald < nsec.txt", name="import", under=keys)
@click.argument("soul")
def import_key(home: Home, soul: str) -> None:
    """Give a soul, or hermqube, a key in hex or nsec form from standard input. The old one is kept."""
    from identities.keys import Key

    identity = _identity_of(home, soul)
    try:
        key = Key.parse(read_secret("Secret key"))
    except ZooError as error:
        raise UsageError(f"that is no secret key: {error}") from None
    _install(home, identity, key)


@command("zoo keys rotate courier", under=keys)
@click.argument("soul")
def rotate(home: Home, soul: str) -> None:
    """Give a soul, or hermqube, a new key. What the old one signed stays verifiable."""
    _install(home, _identity_of(home, soul), None)


@command("zoo keys verify signal.json", "zoo signals --json | zoo keys verify", under=keys)
@click.argument("file", type=click.File("rb"), default="-")
@json_option
def verify(home: Home, file: BinaryIO, as_json: bool) -> int:
    """Say who signed each signal or Nostr event in FILE, with a key of today or a retired one."""
    from prime.home.signers import Signers, documents

    signers = Signers(home, settings_of(home))
    rows = [signers.judge(document) for document in documents(file)]
    if not rows:
        raise UsageError("there is nothing to verify; give a signal file, or pipe in `zoo signals --json`")
    show_list(rows, as_json, ["ID", "SIGNER", "VERDICT"], lambda r: [r["id"][:12], r["signer"], r["verdict"]], "")
    return int(not all(row["valid"] for row in rows))


def _identity_of(home: Home, soul: str) -> str:
    from identities.keystore import OPERATIONAL
    from prime.home.setup import write_first_settings

    write_first_settings(home, say)
    settings = settings_of(home)
    is_identity = soul.lower() in (OPERATIONAL, *(s.identity for s in settings.souls.values()))
    return soul.lower() if is_identity else settings.souls[settings.soul_named(soul)].identity


def _install(home: Home, identity: str, key: "Key | None") -> None:
    from identities.keystore import KeyStore
    from prime.home import disks

    settings = settings_of(home)
    disks.require(home, settings.paths.under(home))
    folder = settings.paths.under(home).kapnet
    folder.mkdir(0o700, parents=True, exist_ok=True)
    key = key or KeyStore(folder).generate()
    if retired := KeyStore(folder).replace(identity, key):
        say(f"The old key is kept in {retired}.")
    apply_live(home)
    if sharing := [name for name, each in settings.fleet.items() if each.identity == identity != name]:
        say(f"It is the key of {', '.join(sharing)}.")
    show(f"{identity} is now {key.npub}")
