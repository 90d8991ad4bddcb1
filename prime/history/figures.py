"""What the fleet did over a span of time, read from the database. `zoo digest` and the souls see the same figures."""

import json
from typing import cast

from bridges.fleet.api import (
    Activity,
    DeadLetter,
    Denial,
    Failure,
    GrantUse,
    Mail,
    PastAlert,
    SoulActivity,
    Traffic,
    Unanswered,
    UsedGrant,
    total_of,
)
from bus.signal import PRIME
from prime.history import runs
from zoolib.database import Database, Row
from zoolib.text import one_line

MOST_LISTED = 50
DAY = 86400
PEERS_SECONDS = DAY  # How long a request to another Zoo counts as unanswered.
_BEYOND_GRANT = "event = 'denied' AND cap != 'approve'"  # To ask, and be told no, is no fault of a soul's.
_COUNTS = ("runs", "failed", "missed", "tokens", "cost", "denied")
# The gate's refusal of a method that no grant offers, in a run in which a model took part.
_MISSING_TOOL = """(
    (detail GLOB soul || ' holds no capability with *' OR detail GLOB 'by *: * holds no capability with *')
    AND EXISTS (SELECT 1 FROM transcripts WHERE transcripts.run = audit.run))"""


def activity(db: Database, since: float, until: float) -> Activity:
    """Sum up a span. A run for notices counts only if it failed, and one that partly failed counts as failed."""
    db.migrate(runs.SCHEMA)
    span = since, until
    worked = db.rows(
        """SELECT soul, sum(kind != 'notice' OR outcome IN ('failed', 'partial')) AS runs,
        sum(outcome IN ('failed', 'partial')) AS failed, sum(missed * (attempt = 1)) AS missed, sum(tokens) AS tokens,
        round(sum(cost), 6) AS cost
        FROM runs WHERE started >= ? AND started < ? AND outcome IS NOT NULL GROUP BY soul""",
        *span,
    )
    denied = db.rows(
        f"SELECT soul, count(*) AS denied FROM audit WHERE {_BEYOND_GRANT} AND at >= ? AND at < ? GROUP BY soul", *span
    )
    merged: dict[str, Row] = {}
    for row in sorted(worked + denied, key=lambda row: row["soul"]):
        merged[row["soul"]] = merged.get(row["soul"], dict.fromkeys(_COUNTS, 0)) | row
    souls = [cast(SoulActivity, row) for row in merged.values() if any(row[count] for count in _COUNTS)]
    return {
        "since": since,
        "until": until,
        "totals": total_of(souls),
        "souls": souls,
        "failures": _failures(db, *span),
        "alerts": _alerts(db, *span),
        "dead_letters": db.value("SELECT count(*) FROM dead_letters WHERE at >= ? AND at < ?", *span),
        "approvals": db.value("SELECT count(*) FROM approvals WHERE state = 'pending'"),
    }


def day_by_day(db: Database, until: float, days: int) -> list[Activity]:
    """Sum up each of the last days, the latest first."""
    return [activity(db, until - (back + 1) * DAY, until - back * DAY) for back in range(days)]


def files_written(db: Database, since: float, until: float) -> list[str]:
    """List the files that runs wrote, the latest first."""
    sql = "SELECT files FROM runs WHERE started >= ? AND started < ? AND files != '[]' ORDER BY id DESC LIMIT 5000"
    return list(dict.fromkeys(path for (files,) in db.run(sql, since, until) for path in json.loads(files)))


def traffic(db: Database, since: float, until: float) -> list[Traffic]:
    rows = db.rows(
        """SELECT principal AS "from", recipient AS "to", type AS signal, count(*) AS count FROM signals
        WHERE received >= ? AND received < ? GROUP BY 1, 2, 3 ORDER BY 4 DESC LIMIT 2000""",
        *(since, until),
    )
    return cast(list[Traffic], rows)


def mail(db: Database, now: float, after_letter: int) -> Mail:
    """List unanswered requests and dead letters.

    Prime's own requests are left out, since schedules wait by design. So are those that wait for a model or a budget,
    which have an alert of their own.
    """
    unanswered = db.rows(
        """SELECT q.id, q.principal AS "from", coalesce(d.soul, q.recipient) AS "to", q.received AS since
        FROM signals AS q LEFT JOIN deliveries AS d USING (seq)
        WHERE q.type = 'request' AND q.principal != ? AND d.lack IS NULL AND (d.soul IS NOT NULL OR (
            q.recipient LIKE '%@%' AND q.received > ? AND NOT EXISTS (
                SELECT 1 FROM signals AS r INDEXED BY signals_by_thread WHERE r.thread = q.thread
                AND r.type = 'response' AND json_extract(r.data, '$.in_reply_to') = q.id)))
        ORDER BY q.seq LIMIT 500""",
        *(PRIME, now - PEERS_SECONDS),
    )
    dead = db.rows(
        """SELECT dead.id AS letter, signals.id, type AS signal, principal AS "from", soul AS "to", reason, at
        FROM dead_letters AS dead JOIN signals USING (seq) WHERE dead.id > ? ORDER BY dead.id LIMIT 1000""",
        after_letter,
    )
    letters = [cast(DeadLetter, row | {"reason": one_line(row["reason"])}) for row in dead]
    return {"unanswered": cast(list[Unanswered], unanswered), "dead": letters}


def use_of_grants(db: Database, since: float) -> GrantUse:
    used = db.rows("SELECT DISTINCT soul, cap FROM audit WHERE event IN ('call', 'waiting') AND at >= ?", since)
    denials = db.rows(
        f"""SELECT soul, cap, count(*) AS count, max(at) AS at, detail, run FROM audit
        WHERE {_BEYOND_GRANT} AND at >= ? AND NOT {_MISSING_TOOL} GROUP BY soul, cap ORDER BY count DESC LIMIT ?""",
        *(since, MOST_LISTED),
    )
    sql = f"SELECT soul, count(*) FROM audit WHERE {_BEYOND_GRANT} AND at >= ? AND {_MISSING_TOOL} GROUP BY soul"
    return {
        "since": max(since, db.value("SELECT min(at) FROM audit") or since),
        "used": cast(list[UsedGrant], used),
        "denials": cast(list[Denial], denials),
        "missing_tools": dict(db.run(sql, since).fetchall()),
    }


def _failures(db: Database, since: float, until: float) -> list[Failure]:
    rows = db.rows(
        """SELECT soul, error, count(*) AS count, max(id) AS run FROM runs WHERE outcome IN ('failed', 'partial')
        AND started >= ? AND started < ? GROUP BY soul, error ORDER BY count DESC, run DESC LIMIT ?""",
        *(since, until, MOST_LISTED),
    )
    return [cast(Failure, row | {"error": one_line(row["error"] or "")}) for row in rows]


def _alerts(db: Database, since: float, until: float) -> list[PastAlert]:
    """List the alerts that were up at some time in the span, the open ones first."""
    rows = db.rows(
        """SELECT cause, soul, text, max(since) AS since, count(*) AS count, sum(cleared IS NULL) AS open FROM alerts
        WHERE (cleared IS NULL OR cleared >= ?) AND since < ? GROUP BY cause ORDER BY open DESC, since DESC LIMIT ?""",
        *(since, until, MOST_LISTED),
    )
    return [cast(PastAlert, row | {"open": bool(row["open"])}) for row in rows]
