"""Relays, the outbox and profiles."""

from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from bridges.host.status import RelayStatus
from bridges.nostr.api import NostrApi, ProfileApi
from prime.cli.decorators import command, group, json_option
from prime.cli.home import database, settings_of, soul_named
from prime.cli.output import Word, clock_time, say, show, show_json, show_list
from prime.control.api import StatusApi
from prime.control.client import call
from zoolib.errors import ZooError

if TYPE_CHECKING:
    from bridges.nostr.outbox import OutboxEntry

nostr = group("nostr", "See the relays and the outbox, and publish profiles.", "zoo nostr status", "zoo nostr outbox")


@command("zoo nostr status", "zoo nostr status scribe", under=nostr)
@click.argument("soul", required=False)
@json_option
def status(home: Home, soul: str | None, as_json: bool) -> None:
    """Show each relay, and the address at which the Zoo, or a soul, takes your DMs."""
    from identities.nostr import nip19

    zoo = call(home, StatusApi.status)
    name = soul and soul_named(home, soul)
    npub = next((each["npub"] for each in zoo["souls"] if each["name"] == name), None) if name else zoo["prime"]["npub"]
    if not npub:
        raise ZooError(f"{name or 'Prime'} has no key in use; see `zoo status`")
    found, nprofile = zoo["nostr"], nip19.nprofile(nip19.parse_public(npub), settings_of(home).nostr.relays)
    if as_json:
        show_json({"npub": npub, "nprofile": nprofile, **found})
        return
    show(f"{name or 'This Zoo'} is {npub}. Give your client this, which names the relays too:\n{nprofile}")
    show(f"Events that no relay has taken yet: {found['unsent']}.")
    unset = """No relay is set. Set one with: zoo config set nostr.relays '["wss://…"]'"""
    idle = "The Zoo is paused, so it uses no relay." if zoo["paused"] else unset
    show_list(found["relays"], False, ["RELAY", "STATE", "PROBLEM"], _relay, idle)


@command("zoo nostr outbox", under=nostr)
@click.option("-n", "--limit", type=click.IntRange(1, 10**5), default=50, show_default=True, help="How many.")
@json_option
def outbox(home: Home, limit: int, as_json: bool) -> None:
    """List the latest signed events, and what relays said to them."""
    from bridges.nostr.outbox import Outbox
    from zoolib.clock import Clock

    found = Outbox(database(home), Clock()).recent(limit)
    show_list(found, as_json, ["QUEUED", "ID", "AUTHOR", ">KIND", "STATE", "DETAIL"], _entry, "The outbox is empty.")


@command("zoo nostr retry", under=nostr)
def retry(home: Home) -> None:
    """Offer refused events again, under the same ids."""
    show(f"Events offered again: {call(home, NostrApi.nostr_retry)}.")


@command("zoo nostr profile herald", 'zoo nostr profile herald --about "News of our work." --replace', under=nostr)
@click.argument("soul")
@click.option("--name")
@click.option("--about")
@click.option("--picture", metavar="URL")
@click.option("--replace", is_flag=True, help="Change a published profile. Its other fields stay.")
def profile(home: Home, soul: str, replace: bool, **fields: str | None) -> None:
    """Publish the profile of a soul, or of `prime`."""
    given = {name: value for name, value in fields.items() if value is not None}
    show(call(home, ProfileApi.nostr_profile, soul=soul, fields=given, replace=replace)["id"])
    say("The profile is in the outbox.")


def _relay(relay: RelayStatus) -> list[object]:
    state = "waiting" if not relay["connected"] else "warning" if relay["problem"] else "ok"
    return [relay["url"], Word(state), relay["problem"]]


def _entry(entry: "OutboxEntry") -> list[object]:
    refusals = "; ".join(f"{url}: {reason}" for url, reason in entry["refused_by"].items())
    text = "(encrypted)" if entry["kind"] in (4, 1059) else entry["event"]["content"]
    cells = [clock_time(entry["queued"]), entry["id"][:12], entry["author"], entry["kind"]]
    return [*cells, Word(entry["state"]), refusals or text]
