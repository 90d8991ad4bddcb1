"""Publishes conversations as facts. Their words stay private: a fact says only whose one is and how it stands."""

from typing import Literal

from bridges.dataspace.space import Fact
from zoolib.database import Database, Schema

MAX_PUBLISHED = 100
State = Literal["open", "resolved", "handed-off", "abandoned"]

SCHEMA = Schema(
    "sessions",
    [
        """
        CREATE TABLE sessions (
            soul TEXT NOT NULL, thread TEXT NOT NULL, state TEXT NOT NULL, updated REAL NOT NULL,
            PRIMARY KEY (soul, thread));
        CREATE INDEX sessions_by_age ON sessions (updated);
        CREATE INDEX open_sessions ON sessions (updated) WHERE state = 'open'
        """
    ],
)


class ConversationStates:
    """Stores the state of each conversation. Another turn may change any state."""

    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def set(self, soul: str, thread: str, state: State, now: float) -> None:
        self._db.run("REPLACE INTO sessions VALUES (?, ?, ?, ?)", soul, thread, state, now)

    def abandon(self, idle_since: float) -> list[tuple[str, str]]:
        """Mark the open conversations that are idle as abandoned, and return the soul and thread of each."""
        sql = "UPDATE sessions SET state = 'abandoned' WHERE state = 'open' AND updated < ? RETURNING soul, thread"
        return self._db.run(sql, idle_since).fetchall()

    def facts(self) -> list[Fact]:
        rows = self._db.rows("SELECT soul, thread, state FROM sessions ORDER BY updated DESC LIMIT ?", MAX_PUBLISHED)
        return [{"kind": "session", **row} for row in reversed(rows)]

    def prune(self, before: float) -> None:
        self._db.run("DELETE FROM sessions WHERE updated < ?", before)
