"""The signals that are on their way to other Zoos, and the requests among them that still lack a response."""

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
        self.letters.post(peer_of(signal.to), signal.id, enclose(signal), refusable=refusable)
        if signal.type == "request":
            self._db.run("REPLACE INTO awaited VALUES (?, ?, ?)", signal.id, peer_of(signal.to), self._clock.now())

    def claim(self, peer: str, request: str) -> bool:
        """True once for each request that was sent to this peer, so each gets one response."""
        return bool(self._db.run("DELETE FROM awaited WHERE id = ? AND peer = ?", request, peer).rowcount)

    def unanswered(self, peer: str, seconds: float) -> list[str]:
        sql = "SELECT id FROM awaited WHERE peer = ? AND since <= ?"
        return [row["id"] for row in self._db.rows(sql, peer, self._clock.now() - seconds)]

    def peers(self) -> set[str]:
        """Those with which there is unfinished business."""
        return {row["peer"] for row in self._db.rows("SELECT peer FROM awaited UNION SELECT peer FROM letters")}
