"""Tracks each request from its arrival until all the work that it set going is over."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from bus.signal import Signal
from zoolib.database import Database, Schema

Lack = Literal["model", "budget"]  # What a signal that is set aside waits for.

SCHEMA = Schema(
    "requests",
    [
        """
        CREATE TABLE open_requests (
            id TEXT PRIMARY KEY, root TEXT NOT NULL, serves TEXT NOT NULL, thread TEXT NOT NULL, receiver TEXT NOT NULL,
            run INTEGER, is_answered INTEGER NOT NULL DEFAULT 0, sent INTEGER NOT NULL DEFAULT 0, limit_met TEXT);
        CREATE INDEX open_requests_by_root ON open_requests (root);
        CREATE INDEX open_requests_by_parent ON open_requests (serves);
        CREATE INDEX open_requests_by_thread ON open_requests (thread);
        INSERT OR IGNORE INTO open_requests (id, root, serves, thread, receiver)
            SELECT id, id, '', thread, soul FROM signals JOIN deliveries USING (seq) WHERE type = 'request'
        """
    ],
)


@dataclass(frozen=True)
class OpenRequest:
    id: str
    root: str  # The request at the top of its tree, which serves no other.
    serves: str
    thread: str
    receiver: str
    run: int | None  # The receiver's run that had the last word so far.
    is_answered: bool  # One that fails is answered at once, and stays open for what it has left behind.
    sent: int  # Of a root: the requests that souls have sent for it since the operator last had a say.
    limit_met: str | None  # Of a root: why its work was stopped short.


class Queued(NamedTuple):
    """A signal in a soul's queue, which is a request or serves one."""

    id: str
    soul: str
    lack: Lack | None


class OpenRequests:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def open(self, request: Signal, receiver: str) -> None:
        root = parent.root if (parent := self.get(request.serves)) else request.id
        place = {"root": root, "serves": request.serves, "thread": request.thread}
        self._db.insert("open_requests", id=request.id, receiver=receiver, **place)
        if parent:
            self._db.run("UPDATE open_requests SET sent = sent + 1 WHERE id = ?", root)

    def get(self, id: str) -> OpenRequest | None:
        return next(iter(self._select("id = ?", id)), None) if id else None

    def root_of(self, id: str) -> OpenRequest | None:
        return next(iter(self._select("id = (SELECT root FROM open_requests WHERE id = ?)", id)), None)

    def awaits_response(self, id: str) -> bool:
        return bool((request := self.get(id)) and not request.is_answered)

    def under(self, root: str) -> list[OpenRequest]:
        return self._select("root = ?", root)

    def serving(self, id: str) -> list[OpenRequest]:
        return self._select("serves = ?", id)

    def in_thread(self, thread: str) -> list[OpenRequest]:
        return self._select("thread = ?", thread)

    def with_senders(self) -> list[tuple[str, str, str]]:
        """Give the id, the true sender and the receiver of each, oldest first."""
        sql = "SELECT id, principal, receiver FROM open_requests CROSS JOIN signals USING (id) ORDER BY seq"
        return self._db.run(sql).fetchall()

    def queued_for(self, id: str) -> list[Queued]:
        """List what waits in a queue, or runs, for this request itself: the request, and the answers that it gets."""
        sql = """SELECT id, soul, lack FROM signals JOIN deliveries USING (seq) WHERE id = ?1 UNION ALL
            SELECT id, soul, lack FROM signals INDEXED BY signals_by_request JOIN deliveries USING (seq)
            WHERE serves = ?1 AND serves != '' AND type != 'request'"""
        return [Queued(*row) for row in self._db.run(sql, id)]

    def note_last_word(self, id: str, run: int) -> None:
        self._db.run("UPDATE open_requests SET run = ? WHERE id = ?", run, id)

    def note_limit(self, root: str, why: str) -> None:
        self._db.run("UPDATE open_requests SET limit_met = coalesce(limit_met, ?) WHERE id = ?", why, root)

    def count_anew(self, root: str) -> None:
        self._db.run("UPDATE open_requests SET sent = 0 WHERE id = ?", root)

    def note_response(self, id: str) -> None:
        self._db.run("UPDATE open_requests SET is_answered = 1 WHERE id = ?", id)

    def close(self, id: str) -> None:
        self._db.run("DELETE FROM open_requests WHERE id = ?", id)

    def _select(self, where: str, value: str) -> list[OpenRequest]:
        rows = self._db.run(f"SELECT * FROM open_requests WHERE {where} ORDER BY rowid", value)
        return [OpenRequest(*row) for row in rows]
