"""Compares the last day with the days before it. No I/O."""

from collections.abc import Iterator

from bridges.fleet.api import Activity, Count, FleetStatus, SoulActivity, SoulOverview
from souls.roster.markdown import counted

NEAR_BUDGET = 0.8
LEAST_NOTED: dict[Count, int] = {"tokens": 5000, "runs": 10}

Trend = tuple[str, str]  # A name that stays the same while the trend lasts, and a sentence.


def usual(days_before: list[Activity], soul: str, count: Count) -> float | None:
    """Average a count over the earlier days on which the fleet ran, less the oldest, which may be a part of a day."""
    days = [day for day in days_before if day["totals"]["runs"]][:-1]
    return sum(row[count] for day in days for row in day["souls"] if row["soul"] == soul) / len(days) if days else None


def of_soul(row: SoulActivity, today: Activity, days_before: list[Activity]) -> Iterator[Trend]:
    soul = row["soul"]
    if row["failed"]:
        error = next((f" Most often: {f['error']}" for f in today["failures"] if f["soul"] == soul), "")
        mean = usual(days_before, soul, "failed")
        before = "" if mean is None else f", against {mean:.1f} on a usual day"
        yield f"{soul} fails", f"{soul} failed {row['failed']:,} of {counted(row['runs'], 'run')}{before}.{error}"
    for count, least in LEAST_NOTED.items():
        mean = usual(days_before, soul, count)
        if mean is not None and row[count] >= max(least, 3 * mean):
            yield f"{soul} {count} rise", f"{soul} rose to {row[count]:,} {count}, from {mean:,.0f} on a usual day."
    if row["missed"]:
        yield f"{soul} misses", f"{soul} missed {counted(row['missed'], 'slot')} of its schedule."
    if row["denied"]:
        yield f"{soul} is denied", f"{soul} was denied {counted(row['denied'], 'call')}; see `zoo audit`."


def of_budget(name: str, entry: SoulOverview | FleetStatus) -> Iterator[Trend]:
    spent, budget = entry["tokens_today"], entry["daily_tokens"]
    if spent and spent >= NEAR_BUDGET * budget:
        yield f"{name} nears its budget", f"{name} has spent {spent:,} of today's {budget:,} tokens."
