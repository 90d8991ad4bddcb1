"""Stores the recording of each run, packed as its soul handed it in."""

from collections.abc import Callable

from zoolib.database import Database, Schema

MOST_KEPT_BYTES = 256 << 20
PRUNE_STEP = 200

SCHEMA = Schema(
    "replay",
    [
        "CREATE TABLE tapes (run INTEGER PRIMARY KEY, size INTEGER NOT NULL, tape TEXT NOT NULL)",
        "CREATE INDEX tape_sizes ON tapes (size)",  # So that their sum reads no recording.
    ],
)


class Recordings:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def add(self, run: int, packed: str) -> None:
        self._db.insert("tapes", run=run, size=len(packed), tape=packed)

    def get(self, run: int) -> str | None:
        packed: str | None = self._db.value("SELECT tape FROM tapes WHERE run = ?", run)
        return packed

    def matching(self, matches: Callable[[str], bool]) -> list[int]:
        """Give the runs whose recordings pass a test. This reads them all."""
        return [run for run, packed in self._db.run("SELECT run, tape FROM tapes") if matches(packed)]

    def remove(self, run: int) -> None:
        self._db.run("DELETE FROM tapes WHERE run = ?", run)

    def prune(self, oldest_kept: int | None) -> int:
        """Remove some of those before a run, or with None some of all. Give how many went."""
        sql = "DELETE FROM tapes WHERE run IN (SELECT run FROM tapes WHERE run < coalesce(?, 9e18) LIMIT ?)"
        return self._db.run(sql, oldest_kept, PRUNE_STEP).rowcount

    def trim(self) -> None:
        """Remove the oldest until the rest fit in `MOST_KEPT_BYTES`."""
        with self._db.transaction():
            surplus = self._db.value("SELECT total(size) FROM tapes") - MOST_KEPT_BYTES
            while surplus > 0:
                surplus -= self._db.value("DELETE FROM tapes WHERE run = (SELECT min(run) FROM tapes) RETURNING size")
