"""The audit log: every call, denial and change of authority, each entry chained to the one before."""

import hashlib
from collections.abc import Callable

from bus.clock import Clock
from bus.database import Database, Row, Schema
from identities.text import one_line, to_json

MAX_DETAIL = 600
_CHAINED = ("at", "soul", "event", "cap", "method", "detail", "run")

SCHEMA = Schema(
    "audit",
    [
        """
        CREATE TABLE audit (
            id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, soul TEXT NOT NULL, event TEXT NOT NULL,
            cap TEXT NOT NULL, method TEXT NOT NULL, detail TEXT NOT NULL, run INTEGER, hash TEXT NOT NULL);
        CREATE INDEX audit_by_soul ON audit (soul)
        """
    ],
)


class Audit:
    def __init__(self, db: Database, clock: Clock, mask: Callable[[str], str] = str) -> None:
        self._db, self._clock, self._mask = db, clock, mask
        db.migrate(SCHEMA)

    def record(
        self, soul: str, event: str, cap: str, method: str = "", detail: str = "", run: int | None = None
    ) -> None:
        method, detail = (one_line(self._mask(text[: 8 * MAX_DETAIL]), MAX_DETAIL) for text in (method, detail))
        entry = dict(zip(_CHAINED, (float(self._clock.now()), soul, event, cap, method, detail, run), strict=True))
        with self._db.transaction():
            previous = self._db.value("SELECT hash FROM audit ORDER BY id DESC LIMIT 1") or ""
            self._db.insert("audit", **entry, hash=link(previous, entry))

    def recent(self, soul: str | None = None, limit: int = 50) -> list[Row]:
        where, values = ("WHERE soul = ?", [soul]) if soul else ("", [])
        return self._db.rows(f"SELECT * FROM audit {where} ORDER BY id DESC LIMIT ?", *values, limit)[::-1]


def link(previous: str, entry: Row) -> str:
    return hashlib.sha256(to_json([previous, *(entry[name] for name in _CHAINED)]).encode()).hexdigest()
