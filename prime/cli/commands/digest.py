"""What happened while the operator was away."""

import time
from functools import partial
from typing import TYPE_CHECKING

import click

from bridges.fleet.api import Count
from bridges.host.paths import Home
from prime.cli.decorators import command, json_option
from prime.cli.home import database
from prime.cli.output import clock_time, show, show_json, table
from zoolib.text import dollars, one_line

if TYPE_CHECKING:
    from prime.history.digest import Digest

_COUNTS: tuple[Count, ...] = ("runs", "failed", "missed", "denied")


@command("zoo digest", "zoo digest --days 7 --json")
@click.option("--days", type=click.IntRange(1, 400), default=1, show_default=True, help="How far back to look.")
@json_option
def digest(home: Home, days: int, as_json: bool) -> None:
    """Sum up what happened since yesterday. It needs no model, and no running Zoo."""
    from prime.history.digest import gather

    found = gather(database(home), (now := time.time()) - days * 86400, now)
    if as_json:
        show_json(found)
    else:
        _print(found)


def _print(found: "Digest") -> None:
    from prime.history.digest import Section, headline, sections, times

    show(headline(found, clock_time(found["since"])))
    cleared = [f"{clock_time(a['since'])}{times(a['count'])} {a['text']}" for a in found["alerts"] if not a["open"]]
    for section in (
        *sections(found, partial(one_line, limit=600)),
        Section("Alerts that have cleared", cleared, "zoo signals --type alert"),
        Section("Written", found["files"], "zoo digest --json"),
    ):
        if section.lines:
            show("\n  ".join([f"\n{section.title}", *section.shown]))
    if found["souls"]:
        rows = (
            [soul["soul"], *(soul[count] for count in _COUNTS), f"{soul['tokens']:,}", dollars(soul["cost"])]
            for soul in found["souls"]
        )
        headings = ["SOUL", ">RUNS", ">FAILED", ">MISSED", ">DENIED", ">TOKENS", ">COST"]
        click.echo("\n".join(["", *table(headings, rows)]))
