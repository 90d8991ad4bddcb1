"""Pairing with other Zoos."""

from typing import TypedDict

import click

from bridges.host.paths import Home
from bridges.peers.api import PeerApi
from prime.cli.decorators import command, group, json_option
from prime.cli.home import settings_of
from prime.cli.output import relative, say, show, show_json, show_list
from prime.control.api import StatusApi
from prime.control.client import call
from zoolib.errors import NotRunning, UsageError, ZooError

peers = group("peers", "Pair with other Zoos, whose souls are then soul@zoo.", "zoo peers id", "zoo peers list")


class _Caps(TypedDict):
    ask: list[str]
    kapnet: bool


class _ListedPeer(TypedDict):
    name: str
    npub: str
    via: str
    caps: _Caps
    waiting: int | None
    heard: float | None
    problem: str


@command("zoo peers id", name="id", under=peers)
@json_option
def identify(home: Home, as_json: bool) -> None:
    """Print this Zoo's npub, which its peers need."""
    npub = _own_npub(home)
    show_json({"npub": npub}) if as_json else show(npub)


@command(
    "zoo peers add laptop npub1… --ask scribe --ask sage",
    "zoo peers add vault npub1… --qube zoo-vault --ask '*' --kapnet",
    under=peers,
)
@click.argument("name")
@click.argument("npub")
@click.option("--ask", "souls", multiple=True, metavar="SOUL", help="A soul here that the peer may signal, or '*'.")
@click.option("--kapnet", is_flag=True, help="Share the Kapnet braid with it.")
@click.option("--qube", metavar="QUBE", help="Its qube on this machine; the link then uses qrexec.")
@click.option("--via", type=click.Choice(["nostr", "qrexec", "kapnet"]), help="The route, if not the usual one.")
def add(
    home: Home, name: str, npub: str, souls: tuple[str, ...], kapnet: bool, qube: str | None, via: str | None
) -> None:
    """Add a peer under a name of your choice, with its grant here. Do the same at the other end."""
    from identities.nostr import nip19
    from prime.cli.commands.config import change_settings

    try:
        npub = nip19.npub(nip19.parse_public(npub))
    except ZooError as error:
        raise UsageError(f"NPUB: {error}. `zoo peers id` at the other end prints it.") from None
    own, settings, name = _own_npub(home), settings_of(home), name.lower()
    if npub == own:
        raise UsageError("that is this Zoo's own npub; run `zoo peers id` at the other end")
    if (old := settings.peers.by_name.get(name)) and old.npub != npub:
        raise UsageError(f"{name} is a peer with another npub; run `zoo peers remove {name}` first")
    wanted = (word.strip() for soul in souls for word in soul.split(","))
    ask = [word if word == "*" else settings.soul_named(word) for word in wanted]
    values = {"npub": npub, "qube": qube, "via": via, "caps.ask": ask, "caps.kapnet": kapnet or via == "kapnet"}
    change_settings(home, {("peers", name, *key.split(".")): value for key, value in values.items()})
    show(f"{name} is a peer. It may ask {', '.join(ask) or 'no soul here, and can only answer'}.")
    say(f"At the other end, if not done yet: zoo peers add NAME {own}{' --qube THIS-QUBE' if qube else ''}")
    if (via or ("qrexec" if qube else "nostr")) == "nostr" and not settings.nostr.relays:
        say("""Both need a relay in common: zoo config set nostr.relays '["wss://…"]'""")


@command("zoo peers remove laptop", under=peers)
@click.argument("name")
def remove(home: Home, name: str) -> None:
    """End a pairing. What still waits for the peer fails, or becomes a dead letter."""
    from prime.cli.commands.config import change_settings

    name = settings_of(home).peers.named(name)
    change_settings(home, {("peers", name): None})
    show(f"{name} is no longer a peer.")


@command("zoo peers list", name="list", under=peers)
@json_option
def list_peers(home: Home, as_json: bool) -> None:
    """List the peers, their grants here, and how their links fare."""
    try:
        live = {peer["name"]: peer for peer in call(home, StatusApi.status)["peers"]}
    except NotRunning:
        live = {}
    found: list[_ListedPeer] = []
    for name, peer in settings_of(home).peers.by_name.items():
        link = live.get(name)
        found.append(
            {
                "name": name,
                "npub": link["npub"] if link else peer.npub,
                "via": link["via"] if link else peer.route,
                "caps": {"ask": peer.caps.ask, "kapnet": peer.caps.kapnet},
                "waiting": link["waiting"] if link else None,
                "heard": link["heard"] if link else None,
                "problem": link["problem"] if link else "not in force; run `zoo up` or `zoo reload`",
            }
        )
    show_list(found, as_json, ["PEER", "VIA", "MAY ASK", ">WAITING", "HEARD", "PROBLEM"], _cells, "No peers yet.")


@command("zoo peers ping laptop", under=peers)
@click.argument("name")
def ping(home: Home, name: str) -> None:
    """Try a link there and back."""
    show(f"{name} answered in {call(home, PeerApi.peer_ping, peer=name):.2f} s.")


def _cells(peer: _ListedPeer) -> list[object]:
    souls = ", ".join(peer["caps"]["ask"]) or None
    return [peer["name"], peer["via"], souls, peer["waiting"], relative(peer["heard"]), peer["problem"]]


def _own_npub(home: Home) -> str:
    from prime.home.setup import initialise, prime_key

    settings = settings_of(home) if home.settings_file.exists() else initialise(home, say)
    return prime_key(settings.paths.under(home)).npub
