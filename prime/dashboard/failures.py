"""The failed runs that nothing has put right yet, for the overview."""

from collections.abc import Iterable, Mapping
from typing import TypedDict, cast

from bridges.host.messages import Outcome
from bus.delivery import Kind
from zoolib.database import Database
from zoolib.text import to_json

SHOWN_SECONDS = 86400  # For a failure that raised no alert, because whoever asked was told.


class Failure(TypedDict):
    run: int
    soul: str
    kind: Kind
    outcome: Outcome
    error: str | None
    ended: float
    alerts: list[str]  # The causes of those that it raised.
    task: str | None  # The one to retry, if that would do this work again.
    is_open: bool  # Whether its task is still at work, or waits.


def failures(db: Database, souls: Iterable[str], alerted: Mapping[str, int], now: float) -> list[Failure]:
    """List the run behind each alert, and each soul's latest turn of the model if that failed."""
    rows = db.rows(
        """WITH latest AS (
            SELECT (SELECT max(id) FROM runs WHERE soul = value AND kind IN ('question', 'answer')
                AND outcome != 'cancelled') AS id FROM json_each(?1)),
        alerted AS (SELECT value AS id FROM json_each(?2))
        SELECT runs.id AS run, runs.soul, kind, outcome, substr(runs.error, 1, 600) AS error, ended,
            tasks.id AS task, tasks.state, thread IN (SELECT thread FROM open_requests) AS is_open
        FROM runs LEFT JOIN tasks ON tasks.id = thread AND serves != ''
        WHERE runs.id IN (SELECT id FROM latest UNION SELECT id FROM alerted) AND (runs.id IN alerted
            OR outcome != 'ok' AND ended > ?3 AND tasks.state IS NOT 'cancelled')
        ORDER BY runs.id DESC""",
        *(to_json(list(souls)), to_json(list(alerted.values())), now - SHOWN_SECONDS),
    )
    for row in rows:
        row["alerts"] = [cause for cause, run in alerted.items() if run == row["run"]]
        row["is_open"] = bool(row["is_open"])
        if row.pop("state") != "failed" and not (row["alerts"] or row["is_open"]):
            row["task"] = None  # It was finished despite this run, and a retry would repeat all of it.
    return cast(list[Failure], rows)
