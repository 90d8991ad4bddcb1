"""Stores how far each schedule has come, and which of its slots have run."""

from dataclasses import dataclass
from typing import TypedDict, cast

from bridges.host.messages import Json
from bridges.host.schedule import Schedule
from bridges.schedule.job import Job
from zoolib.database import Database, Schema

SCHEMA = Schema(
    "scheduler",
    [
        """
        CREATE TABLE jobs (
            soul TEXT NOT NULL, job TEXT NOT NULL, schedule TEXT NOT NULL, last REAL NOT NULL, signal TEXT,
            PRIMARY KEY (soul, job));
        CREATE TABLE slots (
            soul TEXT NOT NULL, job TEXT NOT NULL, slot REAL NOT NULL, missed INTEGER NOT NULL,
            PRIMARY KEY (soul, job, slot)) WITHOUT ROWID
        """,
        "ALTER TABLE jobs ADD COLUMN local_time TEXT",
    ],
)


class StoredEntry(TypedDict):
    soul: str
    job: str
    schedule: str
    last: float
    signal: str | None
    local_time: str | None


@dataclass
class Entry:
    soul: str
    job: str  # "duty", or the key of its job.
    written: str
    data: Json
    source: Job | None = None  # None for a duty.
    last: float = 0.0  # Every slot up to here has been run or counted as missed.
    signal: str | None = None
    next: float | None = None
    local_time: str | None = None  # What the operator's clock showed at the last slot that ran.

    @property
    def times(self) -> Schedule:
        return Schedule.of_job(self.written)

    @property
    def stored_schedule(self) -> str:
        """Give the schedule as it is stored, so that resuming a paused job counts as a change."""
        return "never" if self.source and (self.source.state == "paused" or self.source.is_off) else self.written


class ScheduleStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def entries(self) -> dict[tuple[str, str], StoredEntry]:
        """Give the stored entries, by soul and job."""
        return {(row["soul"], row["job"]): row for row in cast(list[StoredEntry], self._db.rows("SELECT * FROM jobs"))}

    def clear_entries(self) -> None:
        self._db.run("DELETE FROM jobs")

    def save(self, entry: Entry, last: float) -> None:
        sql = "REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?)"
        self._db.run(sql, entry.soul, entry.job, entry.stored_schedule, last, entry.signal, entry.local_time)

    def has_run(self, entry: Entry, slot: float) -> bool:
        sql = "SELECT 1 FROM slots WHERE soul = ? AND job = ? AND slot = ?"
        return bool(self._db.value(sql, entry.soul, entry.job, slot))

    def claim(self, entry: Entry, slot: float, missed: int) -> bool:
        """Mark a slot as run, and say whether it had not been."""
        sql = "INSERT OR IGNORE INTO slots VALUES (?, ?, ?, ?)"
        return bool(self._db.run(sql, entry.soul, entry.job, slot, missed).rowcount)

    def release(self, entry: Entry, slot: float) -> bool:
        """Let a slot run again, and say whether it had run."""
        sql = "DELETE FROM slots WHERE soul = ? AND job = ? AND slot = ?"
        return bool(self._db.run(sql, entry.soul, entry.job, slot).rowcount)

    def prune(self, before: float) -> None:
        self._db.run("DELETE FROM slots WHERE slot < ?", before)
