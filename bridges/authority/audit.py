"""The audit log: every call, denial and change of authority, each entry chained to the one before.

The chain shows an edit in the middle. `bridges.authority.checkpoints` signs its two ends.
"""

import hashlib
from collections.abc import Callable
from typing import Final, NamedTuple, cast

from bridges.host.authority import AuditEntry, AuditEvent
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.text import one_line, to_json

MAX_DETAIL = 600
_CHAINED: Final = ("at", "soul", "event", "cap", "method", "detail", "run")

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


class Mark(NamedTuple):
    """A place in the chain. The one before the first entry is the default."""

    id: int = 0
    hash: str = ""


class Audit:
    def __init__(self, db: Database, clock: Clock, mask: Callable[[str], str] = str) -> None:
        self._db, self._clock, self._mask = db, clock, mask
        self.on_record: Callable[[], None] = lambda: None
        db.migrate(SCHEMA)

    def record(
        self, soul: str, event: str, cap: str, method: str = "", detail: str = "", run: int | None = None
    ) -> None:
        method, detail = (one_line(self._mask(text[: 8 * MAX_DETAIL]), MAX_DETAIL) for text in (method, detail))
        now = float(self._clock.now())
        entry = AuditEvent(at=now, soul=soul, event=event, cap=cap, method=method, detail=detail, run=run)
        with self._db.transaction():
            self._db.insert("audit", **entry, hash=link(self.head().hash, entry))
        self.on_record()

    def recent(self, soul: str | None = None, limit: int = 50, event: str | None = None) -> list[AuditEntry]:
        terms = {name: value for name, value in (("soul", soul), ("event", event)) if value}
        where = " AND ".join(["1", *(f"{name} = ?" for name in terms)])
        rows = self._db.rows(f"SELECT * FROM audit WHERE {where} ORDER BY id DESC LIMIT ?", *terms.values(), limit)
        return cast(list[AuditEntry], rows[::-1])

    def head(self) -> Mark:
        return Mark(*self._db.run("SELECT id, hash FROM audit ORDER BY id DESC LIMIT 1").fetchone() or ())

    def mark(self, id: int) -> Mark:
        return Mark(id, self._db.value("SELECT hash FROM audit WHERE id = ?", id) or "")

    def last_before(self, moment: float) -> int:
        """Give the id that ends the unbroken run of oldest entries that came before `moment`."""
        first_kept = self._db.value("SELECT id FROM audit WHERE at >= ? ORDER BY id LIMIT 1", moment)
        return self.head().id if first_kept is None else int(first_kept) - 1

    def forget(self, through: int, most: int = 2000) -> bool:
        """Delete some of the entries up to an id, and say whether there were any."""
        sql = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id <= ? ORDER BY id LIMIT ?)"
        return self._db.run(sql, through, most).rowcount > 0

    def verify(self, floor: Mark, head: Mark) -> tuple[Mark, str | None]:
        """Follow the chain from `floor`, through `head`, to its end. Give the last good place, and any fault."""
        good, names = floor, ("id", "hash", *_CHAINED)
        self._db.connection.text_factory = lambda data: data.decode(errors="replace")
        for row in self._db.run(f"SELECT {', '.join(names)} FROM audit WHERE id > ? ORDER BY id", floor.id):
            entry = cast(AuditEntry, dict(zip(names, row, strict=True)))
            if entry["id"] != good.id + 1:
                return good, _removed(good.id + 1, entry["id"] - 1)
            if not _follows(good, entry):
                return good, f"entry {entry['id']} was edited"
            if entry["id"] == head.id and entry["hash"] != head.hash:
                return good, f"the chain was rewritten at or before entry {head.id}"
            good = Mark(entry["id"], entry["hash"])
        sql = "SELECT seq FROM sqlite_sequence WHERE name = 'audit' AND seq NOT IN (SELECT id FROM audit)"
        last = max(head.id, self._db.value(sql) or 0)  # SQLite's own count knows of entries that are not yet signed.
        return good, _removed(good.id + 1, last) + " from the end" if last > good.id else None


def link(previous: str, entry: AuditEvent) -> str:
    return hashlib.sha256(to_json([previous, *(entry[name] for name in _CHAINED)]).encode()).hexdigest()


def _follows(previous: Mark, entry: AuditEntry) -> bool:
    try:
        return entry["hash"] == link(previous.hash, entry)
    except (TypeError, ValueError):  # A value that Prime could not have written.
        return False


def _removed(first: int, last: int) -> str:
    return f"entry {first} was removed" if first == last else f"entries {first} to {last} were removed"
