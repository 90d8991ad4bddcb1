"""The braid, as the operator."""

import json

import click

from bridges.host.paths import Home
from bridges.kapnet.api import BestKnot, KapnetApi, Txxm
from prime.cli.decorators import command, group, json_option
from prime.cli.output import clock_time, say, show, show_json, show_list
from prime.control.client import Client
from zoolib.errors import UsageError

kapnet = group("kapnet", "Use the Kapnet braid. kapnetd starts on first use.", "zoo kapnet status")


@command("zoo kapnet status", under=kapnet)
@json_option
def status(home: Home, as_json: bool) -> None:
    """Show the braid's size, its best knot, and whether each peer has the same braid."""
    found = Client(home, timeout=None).call(KapnetApi.kapnet_status)
    if as_json:
        show_json(found)
        return
    show(f"Daemon  {found['socket']} ({'pid ' + str(found['pid']) if found['pid'] else 'an outside one'})")
    show(f"Braid   TXXMs {found['txxms']:,}, tips {len(found['tips'])}, orphans {found['orphans']}")
    show(f"Knot    {_knot(found['knot']) if found['knot'] else 'none yet; `zoo kapnet knot` ties one'}")
    for name, agrees in found["peers"].items():
        show(f"Peer    {name} {'has the same braid' if agrees else 'has a different braid'}")


@command('zoo kapnet submit "Release 4 is out."', """zoo kapnet submit --type vote --data '{"for": 3}'""", under=kapnet)
@click.argument("text", nargs=-1)
@click.option("--data", default="{}", metavar="JSON", help="An object. TEXT becomes its `text`.")
@click.option("--type", default="note", show_default=True)
@click.option("--parent", "parents", multiple=True, metavar="ID", help="Instead of the present tips.")
@json_option
def submit(home: Home, text: tuple[str, ...], data: str, type: str, parents: tuple[str, ...], as_json: bool) -> None:
    """Add a TXXM under the operational key, and print its id."""
    from prime.cli.commands.signals import parse_data

    content = parse_data(data) | ({"text": " ".join(text)} if text else {})
    if not content:
        raise UsageError("give the TXXM some TEXT, or --data")
    taken = Client(home, timeout=None).call(
        KapnetApi.kapnet_submit, type=type, data=content, parents=list(parents) or None
    )
    show_json(taken) if as_json else show(taken["id"])
    if taken["state"] == "orphan":
        say("It is an orphan until its parents come.")


@command("zoo kapnet knot", under=kapnet)
@json_option
def knot(home: Home, as_json: bool) -> None:
    """Tie a knot over the present tips, unless the best knot covers them already."""
    best = Client(home, timeout=None).call(KapnetApi.kapnet_knot)
    show_json(best) if as_json else show(_knot(best) + ("" if best["new"] else "; nothing has been added since"))


@command("zoo kapnet list --type vote", name="list", under=kapnet)
@click.option("--type")
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="How many.")
@json_option
def list_txxms(home: Home, type: str | None, limit: int, as_json: bool) -> None:
    """List the latest TXXMs, oldest first."""
    found = Client(home, timeout=None).call(KapnetApi.kapnet_query, type=type, limit=limit)
    show_list(found, as_json, ["WHEN", "ID", "AUTHOR", "TYPE", "DATA"], _cells, "No TXXMs match.")


def _cells(txxm: Txxm) -> list[object]:
    when, data = clock_time(min(txxm["timestamp"], 10**11)), json.dumps(txxm["data"], ensure_ascii=False)
    return [when, txxm["id"][:12], txxm["author"][:16], txxm["type"], data]


def _knot(knot: BestKnot) -> str:
    return f"{knot['id']} (height {knot['height']}, work {knot['work']:,}, TXXMs {knot['txxms']:,})"
