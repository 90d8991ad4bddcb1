"""Finds the changes that are worth making, each with its command. No I/O."""

import shlex
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from bridges.fleet.api import Activity, FleetStatus, Routine, SoulOverview
from bridges.host.schedule import Schedule
from souls.roster.querant import failing
from zoolib.text import counted, dollars

DAYS = 7
LEAST_RUNS = 3  # Fewer show no habit.
COSTLY, HUNGRY, NEAR = 0.25, 0.5, 0.8  # Shares of a day's money, of its tokens, and of a soul's tokens.
MOSTLY, LEAST_SILENT, WATCHFUL = 0.9, 20, "every 6h"
SLOWER = {"every 1h": 24, "every 2h": 12, WATCHFUL: 4, "every 12h": 2, "every 1d": 1, "every 7d": 1 / 7}


class Advice(NamedTuple):
    subject: str  # It stays the same while the advice holds, though the figures move.
    why: str
    command: str


def find(routines: list[Routine], status: FleetStatus, days: list[Activity], now: datetime) -> list[Advice]:
    souls, found = {soul["name"]: soul for soul in status["souls"]}, list(_on_sources(status))
    slowed = set()
    for routine in sorted(routines, key=lambda routine: -routine["cost"]):
        if advice := _on_failing(routine) or _on_spending(routine, souls[routine["soul"]], status, now):
            found.append(advice)
            slowed.add(routine["soul"])
    return found + [each for name, soul in souls.items() if name not in slowed for each in _on_budget(soul, days)]


def _on_sources(status: FleetStatus) -> Iterator[Advice]:
    for alert in status["alerts"]:
        soul = alert["soul"]
        streaks = failing.streaks_in(alert["text"]) if alert["cause"] == f"duty:{soul}:{failing.ALERT}" else ()
        for streak in (streak for streak in streaks if streak.runs >= LEAST_RUNS):
            why = f"{soul} has failed to read {streak.url} in {streak.runs} runs since {streak.since}. To drop it"
            command = f"zoo config unset souls.{soul}.options.{streak.option} {shlex.quote(streak.url)}"
            yield Advice(f"{soul} {streak.url}", why, command)


def _on_failing(routine: Routine) -> Advice | None:
    if routine["failing"] < LEAST_RUNS:
        return None
    why = f"{_named(routine)} has failed {routine['failing']:,} times in a row"
    if seconds := routine["too_slow_for"]:
        command = f"zoo config set souls.{routine['soul']}.timeout_seconds {min(2 * seconds, 86_400):g}"
        return Advice(f"{_named(routine)} is slow", f"{why}, past {seconds:g} s. To give it twice the time", command)
    why += f", and `zoo task {routine['task'][:8]}` says why. To stop it"
    return Advice(f"{_named(routine)} fails", why, _changed(routine, "never"))


def _on_spending(routine: Routine, soul: SoulOverview, fleet: FleetStatus, now: datetime) -> Advice | None:
    """Judge a routine by what a day of its present schedule takes, so that advice ends once it is followed."""
    if (runs := routine["runs"]) < LEAST_RUNS or not routine["tokens"]:
        return None
    often, cost, tokens = _runs_a_day(routine["schedule"], now), routine["cost"] / runs, routine["tokens"] / runs

    def is_dear(often: float) -> bool:
        is_hungry = often > 1 and often * tokens >= HUNGRY * min(soul["daily_tokens"], fleet["daily_tokens"])
        return is_hungry or often * cost > COSTLY * min(soul["daily_cost"], fleet["daily_cost"])

    def a_day(often: float) -> str:
        return dollars(often * cost) if cost else f"{often * tokens:,.0f} tokens"

    why = f"{_named(routine)} takes about {a_day(often)} a day ({routine['schedule']})"
    if is_dear(often):
        cheaper = next((schedule for schedule, rate in SLOWER.items() if rate < often and not is_dear(rate)), "never")
    elif often > SLOWER[WATCHFUL] and routine["silent"] >= max(LEAST_SILENT, MOSTLY * runs):
        cheaper, why = WATCHFUL, f"{why}, and had nothing to report in {routine['silent']:,} of {counted(runs, 'run')}"
    else:
        return None
    if cheaper == "never" or not routine["is_yours"]:
        return Advice(f"{_named(routine)} costs", f"{why}. To stop it", _changed(routine, "never"))
    why += f". To bring that down to {a_day(SLOWER[cheaper])}"
    return Advice(f"{_named(routine)} costs", why, _changed(routine, cheaper))


def _on_budget(soul: SoulOverview, days: list[Activity]) -> Iterator[Advice]:
    name, budget = soul["name"], soul["daily_tokens"]
    spent = [row["tokens"] for day in days for row in day["souls"] if row["soul"] == name]
    if budget and (count := sum(tokens >= NEAR * budget for tokens in spent)) >= LEAST_RUNS:
        why = f"{name} came near its {budget:,} tokens on {count} of the last {DAYS} days. To give it room"
        yield Advice(f"{name} budget", why, f"zoo config set souls.{name}.daily_tokens {2 * max(budget, *spent)}")


def _runs_a_day(schedule: str, now: datetime) -> float:
    assert now.tzinfo
    return Schedule.parse(schedule).due(now.timestamp(), now.timestamp() + DAYS * 86400, now.tzinfo)[1] / DAYS


def _named(routine: Routine) -> str:
    return f"Job {routine['job']} of {routine['soul']}" if routine["job"] else f"The duty of {routine['soul']}"


def _changed(routine: Routine, schedule: str) -> str:
    if not routine["job"]:
        return f"zoo config set souls.{routine['soul']}.schedule {shlex.quote(schedule)}"
    if schedule == "never" and not routine["is_yours"]:
        return f"zoo jobs remove {routine['job']}"
    return f"zoo jobs reschedule {routine['job']} {shlex.quote(schedule)}"
