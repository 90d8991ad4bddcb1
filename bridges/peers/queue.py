"""Queues the signals that are on their way to other Zoos, and tracks the requests that still lack a response."""

from bridges.peers.envelope import enclose, peer_of
from bridges.peers.letters import Letters
from bus.signal import Signal
from zoolib.clock import Clock
from zoolib.database import Database, Schema

SCHEMA = Schema("carriage", ["CREATE TABLE awaited (id TEXT PRIMARY KEY, peer TEXT NOT NULL, since REAL NOT NULL)"])


class PeerQueue:
    def __init__(self, db: Database, clock: Clock) -> None:
        self.letters = Letters(db, clock)
        self._db, self._clock = db, clock
        db.migrate(SCHEMA)

    def send(self, signal: Signal, *, refusable: bool) -> None:
        self.letters.enqueue(peer_of(signal.to), signal.id, enclose(signal), refusable=refusable)
        if signal.type == "request":
            self._db.run("REPLACE INTO awaited VALUES (?, ?, ?)", signal.id, peer_of(signal.to), self._clock.now())

    def claim(self, peer: str, request: str) -> bool:
        """Mark a request to this peer as answered. Returns True only once, so that each gets one response."""
        return bool(self._db.run("DELETE FROM awaited WHERE id = ? AND peer = ?", request, peer).rowcount)

    def unanswered(self, peer: str, seconds: float) -> list[str]:
        sql = "SELECT id FROM awaited WHERE peer = ? AND since <= ?"
        return [row["id"] for row in self._db.rows(sql, peer, self._clock.now() - seconds)]

    def peers(self) -> set[str]:
        """Give the peers for which a letter waits, or from which a response is awaited."""
        return {peer for (peer,) in self._db.run("SELECT DISTINCT peer FROM awaited")} | self.letters.peers()
