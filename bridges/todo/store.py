"""Stores each conversation's list apart from its messages, so that it outlives compaction and a failed turn."""

import json

from bridges.host.messages import TodoItem
from bridges.host.service import Service
from bridges.run import Run
from bus.labels import Labels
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
        """,
        "ALTER TABLE todos ADD labels TEXT NOT NULL DEFAULT ''",
    ],
)


class TodoLists(Service):
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        db.migrate(SCHEMA)

    def of(self, run: Run) -> list[TodoItem]:
        """Give a run its list, and the labels of the run that wrote it."""
        row = self._db.row("SELECT items, labels FROM todos WHERE holder = ? AND thread = ?", run.holder, run.thread)
        if row is None:
            return []
        run.seen.add(Labels.load(row["labels"]))
        return list(json.loads(row["items"]))

    def keep(self, run: Run, items: list[TodoItem]) -> None:
        row = run.holder, run.thread, self._clock.now(), to_json(items), run.seen.labels.dump()
        self._db.run("REPLACE INTO todos VALUES (?, ?, ?, ?, ?)", *row)

    async def prune(self, before: float) -> None:
        self._db.run("DELETE FROM todos WHERE updated < ?", before)
