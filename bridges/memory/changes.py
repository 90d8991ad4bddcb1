"""Records each change to an entry of a soul's memories, so that the operator can see it and take it back."""

from collections.abc import Iterable
from typing import cast

from bridges.memory.api import MemoryChange
from bridges.memory.edits import Change
from zoolib.database import Database, Schema
from zoolib.errors import UsageError
from zoolib.text import to_json

MAX_CHANGES = 20_000  # Of one soul.
SCHEMA = Schema(
    "memory_changes",
    [
        """
        CREATE TABLE memory_changes (
            id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, soul TEXT NOT NULL, run INTEGER,
            name TEXT NOT NULL, place INTEGER NOT NULL, old TEXT NOT NULL, new TEXT NOT NULL);
        CREATE INDEX memory_changes_by_soul ON memory_changes (soul, id)
        """
    ],
)


class ChangeLog:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def record(self, soul: str, run: int | None, now: float, changes: Iterable[Change]) -> list[MemoryChange]:
        with self._db.transaction():
            ids = [self._db.insert("memory_changes", time=now, soul=soul, run=run, **c._asdict()) for c in changes]
        return [self[id] for id in ids]

    def discard(self, unmade: list[MemoryChange]) -> None:
        for change in unmade:
            self._db.run("DELETE FROM memory_changes WHERE id = ?", change["id"])

    def __getitem__(self, id: int) -> MemoryChange:
        if row := self._db.row("SELECT * FROM memory_changes WHERE id = ?", id):
            return cast(MemoryChange, row)
        raise UsageError(f"there is no change {id} to a memory; `zoo memory log` lists them")

    def latest(self, soul: str, limit: int) -> list[MemoryChange]:
        """List the changes of a soul, or with "" of all, the newest first."""
        sql = "SELECT * FROM memory_changes WHERE ?1 IN (soul, '') ORDER BY id DESC LIMIT ?2"
        return cast(list[MemoryChange], self._db.rows(sql, soul, limit))

    def made_by(self, runs: list[int]) -> list[int]:
        """Give the ids of these runs' changes, in the order in which to undo them."""
        sql = "SELECT id FROM memory_changes WHERE run IN (SELECT value FROM json_each(?)) ORDER BY id DESC"
        return [id for (id,) in self._db.run(sql, to_json(runs))]

    def prune(self, before: float) -> None:
        sql = """DELETE FROM memory_changes WHERE id IN (
            SELECT id FROM (SELECT id, time, row_number() OVER (PARTITION BY soul ORDER BY id DESC) AS age
                FROM memory_changes) WHERE time < ? OR age > ?)"""
        self._db.run(sql, before, MAX_CHANGES)
