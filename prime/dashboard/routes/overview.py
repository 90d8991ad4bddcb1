"""The overview's charts, and the totals for the metrics."""

import time
from datetime import datetime, timedelta
from typing import NamedTuple, TypedDict, cast

from prime.control.api import FleetApi, NoticeApi, TaskApi
from prime.dashboard.routing import Number, Reader, Routes
from prime.dashboard.views import RunCount, Totals

SLOT_SECONDS = 1800  # The timeline's grain.
CHART_DAYS = 14

routes = Routes(FleetApi.pause, FleetApi.resume, TaskApi.retry_task, NoticeApi.retry_notices)


class Slot(NamedTuple):
    """The runs that one soul began in one slot of the timeline. A day of a large Zoo has thousands, so it is a list."""

    soul: str
    start: int
    runs: int
    running: int
    ok: int
    partial: int
    failed: int
    run: int  # The one to link to: the latest that failed, or else the latest.


class DaySpent(TypedDict):
    day: str
    soul: str
    tokens: int
    cost: float


class Activity(TypedDict):
    now: float
    settled: int
    slots: list[Slot]
    days: list[str]
    spent: list[DaySpent]


@routes.query
def activity(zoo: Reader, since: Number = 0) -> Activity:
    """Give the runs of 24 hours, counted by soul and slot, and the tokens of two weeks, by day.

    No slot before `settled` will change, so the next call passes that as `since`.
    """
    now = time.time()
    rows = zoo.db.run(
        f"""SELECT soul, CAST(started / {SLOT_SECONDS} AS INTEGER) * {SLOT_SECONDS}, count(*),
            sum(outcome IS NULL), sum(outcome IS 'ok'), sum(outcome IS 'partial'), sum(outcome IS 'failed'),
            coalesce(max(id) FILTER (WHERE outcome IN ('failed', 'partial')), max(id))
        FROM runs INDEXED BY runs_by_start WHERE started >= ? GROUP BY 2, 1""",
        max(now - 86400, since),
    )
    slots = list(map(Slot._make, rows))
    recent = int(now - 60) // SLOT_SECONDS * SLOT_SECONDS  # A run's row may be committed a moment after its start.
    settled = min([recent, *(slot.start for slot in slots if slot.running)])
    today = datetime.fromtimestamp(now, zoo.settings.zone).date()
    days = [str(today - timedelta(back)) for back in reversed(range(CHART_DAYS))]
    spent = zoo.db.rows("SELECT day, soul, tokens, cost FROM spending WHERE day >= ? AND tokens", days[0])
    return {"now": now, "settled": settled, "slots": slots, "days": days, "spent": cast(list[DaySpent], spent)}


@routes.query
def totals(zoo: Reader) -> Totals:
    """Count signals, runs and dead letters for the metrics.

    Sequence numbers are never reused, so they count across pruning.
    """
    sql = """SELECT soul, outcome, count(*) AS runs FROM runs INDEXED BY runs_by_start
        WHERE started >= ? AND outcome IS NOT NULL GROUP BY 1, 2"""
    counted = dict(zoo.db.run("SELECT name, seq FROM sqlite_sequence").fetchall())
    return {"counted": counted, "runs_24h": cast(list[RunCount], zoo.db.rows(sql, time.time() - 86400))}
