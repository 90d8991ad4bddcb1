"""What happened while the operator was away."""

import time

import click

from bridges.fleet.api import Activity, Count, Failure, PastAlert
from bridges.host.paths import Home
from prime.cli.decorators import command, json_option
from prime.cli.home import database
from prime.cli.output import clock_time, show, show_json, table
from zoolib.text import counted, dollars, one_line

MOST_SHOWN = 10
_COUNTS: tuple[Count, ...] = ("runs", "failed", "missed", "denied")


class Digest(Activity):
    files: list[str]  # Those that were written.


@command("zoo digest", "zoo digest --days 7 --json")
@click.option("--days", type=click.IntRange(1, 400), default=1, show_default=True, help="How far back to look.")
@json_option
def digest(home: Home, days: int, as_json: bool) -> None:
    """Sum up what happened since yesterday. It needs no model, and no running Zoo."""
    from prime.history import figures

    db, now = database(home), time.time()
    span = now - days * 86400, now
    found: Digest = {**figures.activity(db, *span), "files": figures.files_written(db, *span)}
    if as_json:
        show_json(found)
    else:
        _print(found)


def _print(found: Digest) -> None:
    totals = found["totals"]
    figures = f"{counted(totals['runs'], 'run')}, {totals['failed']:,} failed, {totals['tokens']:,} tokens"
    show(f"Since {clock_time(found['since'])}: {figures}, {dollars(totals['cost'])}.")
    _section("Waiting for you", _waiting(found), "zoo status")
    if found["souls"]:
        rows = (
            [soul["soul"], *(soul[count] for count in _COUNTS), f"{soul['tokens']:,}", dollars(soul["cost"])]
            for soul in found["souls"]
        )
        headings = ["SOUL", ">RUNS", ">FAILED", ">MISSED", ">DENIED", ">TOKENS", ">COST"]
        click.echo("\n".join(["", *table(headings, rows)]))
    failures = [f"{f['soul']}, run {f['run']}{_times(f)}: {f['error']}" for f in found["failures"]]
    _section("Failures", failures, "zoo runs")
    cleared = [f"{clock_time(a['since'])}{_times(a)} {a['text']}" for a in found["alerts"] if not a["open"]]
    _section("Alerts that have cleared", cleared, "zoo signals --type alert")
    _section("Written", found["files"], "zoo digest --json")


def _waiting(found: Digest) -> list[str]:
    lines = []
    if found["approvals"]:
        lines.append(f"Calls to approve: {found['approvals']}. See `zoo approvals`.")
    if found["dead_letters"]:
        lines.append(f"Dead letters: {found['dead_letters']}. See `zoo signals --dead`.")
    return lines + [alert["text"] for alert in found["alerts"] if alert["open"]]


def _times(item: Failure | PastAlert) -> str:
    return f" ({item['count']} times)" if item["count"] > 1 else ""


def _section(title: str, lines: list[str], more: str) -> None:
    if lines:
        rest = [f"… and {len(lines) - MOST_SHOWN} more; see `{more}`"] if len(lines) > MOST_SHOWN else []
        show("\n  ".join([f"\n{title}", *(one_line(line, 600) for line in lines[:MOST_SHOWN]), *rest]))
