"""Compares the last day with the days before it. No I/O."""

from collections.abc import Iterator
from typing import Any

from souls.roster.markdown import counted

NEAR_BUDGET = 0.8
LEAST_NOTED_TOKENS = 5000
LEAST_NOTED_RUNS = 10

Activity = dict[str, Any]
Trend = tuple[str, str]  # A name that stays the same while the trend lasts, and a sentence.


def usual(days_before: list[Activity], soul: str, count: str) -> float | None:
    """The mean over the earlier days on which the fleet ran. The oldest of them may be only a part of a day."""
    days = [day for day in days_before if day["totals"]["runs"]][:-1]
    return sum(row[count] for day in days for row in day["souls"] if row["soul"] == soul) / len(days) if days else None


def of_soul(row: dict[str, Any], today: Activity, days_before: list[Activity]) -> Iterator[Trend]:
    soul = row["soul"]
    if row["failed"]:
        error = next((f" Most often: {f['error']}" for f in today["failures"] if f["soul"] == soul), "")
        mean = usual(days_before, soul, "failed")
        before = "" if mean is None else f", against {mean:.1f} on a usual day"
        yield f"{soul} fails", f"{soul} failed {row['failed']:,} of {counted(row['runs'], 'run')}{before}.{error}"
    for count, least in (("tokens", LEAST_NOTED_TOKENS), ("runs", LEAST_NOTED_RUNS)):
        mean = usual(days_before, soul, count)
        if mean is not None and row[count] >= max(least, 3 * mean):
            yield f"{soul} {count} rise", f"{soul} rose to {row[count]:,} {count}, from {mean:,.0f} on a usual day."
    if row["missed"]:
        yield f"{soul} misses", f"{soul} missed {counted(row['missed'], 'slot')} of its schedule."
    if row["denied"]:
        yield f"{soul} is denied", f"{soul} was denied {counted(row['denied'], 'call')}; see `zoo audit`."


def of_budget(name: str, entry: dict[str, Any]) -> Iterator[Trend]:
    spent, budget = entry["tokens_today"], entry["daily_tokens"]
    if spent and spent >= NEAR_BUDGET * budget:
        yield f"{name} nears its budget", f"{name} has spent {spent:,} of today's {budget:,} tokens."
