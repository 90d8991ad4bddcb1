"""The overview's charts, and the totals for the metrics."""

import time
from datetime import datetime, timedelta
from typing import TypedDict, cast

from prime.control.api import FleetApi, TaskApi
from prime.dashboard.routing import Number, Reader, Routes
from prime.dashboard.views import RunCount, Totals

SLOT_SECONDS = 600  # The timeline's grain.
CHART_DAYS = 14

routes = Routes(FleetApi.pause, FleetApi.resume, TaskApi.retry_task)


class Slot(TypedDict):
    """The runs that one soul began in one slot of the timeline."""

    soul: str
    start: int
    end: int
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
    rows = zoo.db.rows(
        f"""SELECT soul, CAST(started / {SLOT_SECONDS} AS INTEGER) * {SLOT_SECONDS} AS start, count(*) AS runs,
            CAST(max(coalesce(ended, ?1)) AS INTEGER) AS end, sum(outcome IS 'failed') AS failed,
            sum(outcome IS NULL) AS running, sum(outcome IS 'ok') AS ok, sum(outcome IS 'partial') AS partial,
            coalesce(max(iif(outcome IN ('failed', 'partial'), id, NULL)), max(id)) AS run
        FROM runs INDEXED BY runs_by_start WHERE started >= max(?1 - 86400, ?2) GROUP BY 1, 2""",
        now,
        since,
    )
    slots = cast(list[Slot], rows)
    previous = (int(now) // SLOT_SECONDS - 1) * SLOT_SECONDS
    settled = min([previous, *(slot["start"] for slot in slots if slot["running"])])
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
