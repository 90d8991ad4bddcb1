"""The weekly summary. It needs no model, and its public form holds only counts of runs."""

from contextlib import suppress
from datetime import datetime, timedelta

from bridges.fleet.api import (
    Activity,
    Count,
)
from bridges.fleet.capability import FleetFacts
from souls.roster import markdown
from souls.roster.habits import DATED, keep_newest, may_use, send_once, use, write
from souls.roster.markdown import counted, inert
from souls.work import Work
from zoolib.errors import Denied, UsageError
from zoolib.text import dollars

WEEKS = "wiki/advice/weekly"
WEEKS_KEPT = 104
COUNTS: tuple[Count, ...] = ("runs", "failed", "missed", "denied", "tokens")


def when_due(work: Work) -> str:
    """Sum up last week in the first run of this one, or with `{"weekly": true}` the last seven days now."""
    if work.request.get("weekly"):
        return _sum_up(work, work.now, work.now)
    monday = work.now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(work.now.weekday())
    if work.memory.get("week") == f"{monday:%G-W%V}":
        return ""
    work.memory["week"] = f"{monday:%G-W%V}"
    return _sum_up(work, monday, monday - timedelta(1))


def _figures(activity: Activity) -> str:
    rows = ([soul["soul"], *(soul[count] for count in COUNTS), dollars(soul["cost"])] for soul in activity["souls"])
    return markdown.table(["Soul", *(count.capitalize() for count in COUNTS), "Cost"], rows)


def _sum_up(work: Work, until: datetime, last_day: datetime) -> str:
    week = use(work, FleetFacts.fleet_activity, days=7, until=until.timestamp())
    totals, path = week["totals"], f"{WEEKS}/{last_day:%Y-%m-%d}.md"
    if not totals["runs"]:
        return ""
    souls, runs = counted(sum(bool(soul["runs"]) for soul in week["souls"]), "soul"), counted(totals["runs"], "run")
    post = f"The Zoo's week to {last_day:%Y-%m-%d}: {souls} made {runs}, of which {totals['failed']:,} failed."
    spent = f"They spent {totals['tokens']:,} tokens and {dollars(totals['cost'])}."
    failures = (inert(f"{f['soul']}, {counted(f['count'], 'time')}: {f['error']}") for f in week["failures"])
    sections = [
        markdown.section("Failures", markdown.bullets(failures)),
        markdown.section("Alerts", markdown.bullets(inert(alert["text"], 600) for alert in week["alerts"])),
    ]
    write(work, path, markdown.page(f"The week to {last_day:%Y-%m-%d}", f"{post} {spent}", _figures(week), *sections))
    keep_newest(work, WEEKS, WEEKS_KEPT, DATED)
    work.summary = f"Summed up the week. {work.summary}"
    if work.options["offer_weekly"] and may_use(work, "signal_send"):
        with suppress(Denied, UsageError):  # Herald may be switched off, or out of reach.
            send_once(work, "publish", "herald", text=post, kind=1)
    return f"{post} See {path}."
