"""Writes the trends in runs, failures and spending into the wiki, and each week a summary."""

from bridges.fleet.api import (
    Activity,
    total_of,
)
from bridges.fleet.capability import FleetFacts
from souls.roster import markdown
from souls.roster.habits import judge, use, write
from souls.roster.markdown import counted
from souls.roster.sage import trends, weekly
from souls.work import Work

PAGE = "wiki/advice/trends.md"
ADVISE = "Give the operator at most three pieces of advice on these figures, each with the setting or command to use."


def run(work: Work) -> str:
    today, *days_before = days = [_of_others(work, day) for day in use(work, FleetFacts.fleet_days, days=8)]
    found = _trends(work, today, days_before)
    totals = today["totals"]
    summary = (
        f"In the last day: {counted(totals['runs'], 'run')}, {totals['failed']:,} failed, {totals['tokens']:,} tokens."
    )
    lines = [summary, *(found.values() or ["No trend stands out."])]
    at_work = ["the fleet is at work"] if totals["runs"] else []  # So that a quiet fleet is advised once.
    advice = judge(work, [*at_work, *found], ADVISE, "\n".join([*lines, weekly.figures(today)]))
    history = ([back, *(day["totals"][count] for count in weekly.COUNTS)] for back, day in enumerate(days))
    text = markdown.page(
        "Trends",
        f"As of {work.now:%Y-%m-%d %H:%M}, leaving out Sage's own runs. {summary}",
        markdown.bullets(markdown.inert(line, 500) for line in lines[1:]),
        markdown.section("Advice", markdown.quoted(advice)),
        markdown.section("The last day", weekly.figures(today)),
        markdown.section("Day by day", markdown.table(["Days ago", *map(str.capitalize, weekly.COUNTS)], history)),
    )
    write(work, PAGE, text)
    return "\n".join(filter(None, [*lines, advice, weekly.when_due(work)]))


def _of_others(work: Work, day: Activity) -> Activity:
    """Leave Sage's own runs out of a day, or it would end up advising on its advice."""
    others = [soul for soul in day["souls"] if soul["soul"] != work.name]
    return day | {"souls": others, "totals": total_of(others)}


def _trends(work: Work, today: Activity, days_before: list[Activity]) -> dict[str, str]:
    status = use(work, FleetFacts.fleet_status)
    found = [trend for row in today["souls"] for trend in trends.of_soul(row, today, days_before)]
    for soul in status["souls"]:
        if soul["name"] != work.name:
            found += trends.of_budget(soul["name"], soul)
    return dict([*found, *trends.of_budget("The fleet", status)])
