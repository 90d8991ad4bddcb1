"""Stores each conversation's list apart from its messages, so that it outlives compaction and a failed turn."""

import json

from bridges.declare import Run
from bridges.host.messages import TodoItem
from bridges.host.service import Service
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.text import to_json

SCHEMA = Schema(
    "todos",
    [
        """
        CREATE TABLE todos (
            holder TEXT NOT NULL, thread TEXT NOT NULL, updated REAL NOT NULL, items TEXT NOT NULL,
            PRIMARY KEY (holder, thread))
        """
    ],
)


class TodoLists(Service):
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        db.migrate(SCHEMA)

    def of(self, run: Run) -> list[TodoItem]:
        stored = self._db.value("SELECT items FROM todos WHERE holder = ? AND thread = ?", run.holder, run.thread)
        return list(json.loads(stored or "[]"))

    def keep(self, run: Run, items: list[TodoItem]) -> None:
        self._db.run(
            "REPLACE INTO todos VALUES (?, ?, ?, ?)", run.holder, run.thread, self._clock.now(), to_json(items)
        )

    async def prune(self, before: float) -> None:
        self._db.run("DELETE FROM todos WHERE updated < ?", before)
