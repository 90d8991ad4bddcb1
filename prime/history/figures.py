"""What the fleet did over a span of time, read from the database. `zoo digest` and the souls see the same figures."""

import json
from typing import Any

from bus.signal import PRIME
from prime.history import runs
from zoolib.database import Database, Row
from zoolib.text import one_line

MOST_LISTED = 50
DAY = 86400
PEERS_SECONDS = DAY  # How long a request to another Zoo counts as unanswered.
_COUNTS = ("runs", "failed", "missed", "tokens", "cost", "denied")


def activity(db: Database, since: float, until: float) -> dict[str, Any]:
    """Taking note of a signal counts as a run only if it failed. A run that partly failed counts as failed."""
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
        "SELECT soul, count(*) AS denied FROM audit WHERE event = 'denied' AND at >= ? AND at < ? GROUP BY soul", *span
    )
    souls: dict[str, Row] = {}
    for row in sorted(worked + denied, key=lambda row: row["soul"]):
        souls[row["soul"]] = souls.get(row["soul"], dict.fromkeys(_COUNTS, 0)) | row
    return {
        "since": since,
        "until": until,
        "totals": {count: sum(soul[count] for soul in souls.values()) for count in _COUNTS},
        "souls": [soul for soul in souls.values() if any(soul[count] for count in _COUNTS)],
        "failures": _failures(db, *span),
        "alerts": _alerts(db, *span),
        "dead_letters": db.value("SELECT count(*) FROM dead_letters WHERE at >= ? AND at < ?", *span),
        "approvals": db.value("SELECT count(*) FROM approvals WHERE state = 'pending'"),
    }


def day_by_day(db: Database, until: float, days: int) -> list[dict[str, Any]]:
    """The latest first."""
    return [activity(db, until - (back + 1) * DAY, until - back * DAY) for back in range(days)]


def files_written(db: Database, since: float, until: float) -> list[str]:
    """The latest first."""
    sql = "SELECT files FROM runs WHERE started >= ? AND started < ? AND files != '[]' ORDER BY id DESC LIMIT 5000"
    return list(dict.fromkeys(path for (files,) in db.run(sql, since, until) for path in json.loads(files)))


def traffic(db: Database, since: float, until: float) -> list[Row]:
    return db.rows(
        """SELECT principal AS "from", recipient AS "to", type AS signal, count(*) AS count FROM signals
        WHERE received >= ? AND received < ? GROUP BY 1, 2, 3 ORDER BY 4 DESC LIMIT 2000""",
        *(since, until),
    )


def mail(db: Database, now: float, after_letter: int) -> dict[str, list[Row]]:
    """Prime's own requests are the schedules, which wait by design."""
    unanswered = db.rows(
        """SELECT q.id, q.principal AS "from", coalesce(d.soul, q.recipient) AS "to", q.received AS since
        FROM signals AS q LEFT JOIN deliveries AS d USING (seq)
        WHERE q.type = 'request' AND q.principal != ? AND (d.soul IS NOT NULL OR (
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
    return {"unanswered": unanswered, "dead": [row | {"reason": one_line(row["reason"])} for row in dead]}


def use_of_grants(db: Database, since: float) -> dict[str, Any]:
    used = db.rows("SELECT DISTINCT soul, cap FROM audit WHERE event IN ('call', 'waiting') AND at >= ?", since)
    denials = db.rows(
        """SELECT soul, cap, count(*) AS count, max(at) AS at, detail, run FROM audit
        WHERE event = 'denied' AND at >= ? GROUP BY soul, cap ORDER BY count DESC LIMIT ?""",
        *(since, MOST_LISTED),
    )
    return {"since": max(since, db.value("SELECT min(at) FROM audit") or since), "used": used, "denials": denials}


def _failures(db: Database, since: float, until: float) -> list[Row]:
    rows = db.rows(
        """SELECT soul, error, count(*) AS count, max(id) AS run FROM runs WHERE outcome IN ('failed', 'partial')
        AND started >= ? AND started < ? GROUP BY soul, error ORDER BY count DESC, run DESC LIMIT ?""",
        *(since, until, MOST_LISTED),
    )
    return [row | {"error": one_line(row["error"] or "")} for row in rows]


def _alerts(db: Database, since: float, until: float) -> list[Row]:
    """Those that were up at some time in the span, the open ones first."""
    rows = db.rows(
        """SELECT cause, soul, text, max(since) AS since, count(*) AS count, sum(cleared IS NULL) AS open FROM alerts
        WHERE (cleared IS NULL OR cleared >= ?) AND since < ? GROUP BY cause ORDER BY open DESC, since DESC LIMIT ?""",
        *(since, until, MOST_LISTED),
    )
    return [row | {"open": bool(row["open"])} for row in rows]
