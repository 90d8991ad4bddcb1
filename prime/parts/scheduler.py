"""Runs each slot of each schedule once. A slot and its signal are one transaction."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bus.clock import until_tick
from bus.database import Row, Schema
from prime.part import Part
from prime.parts.disks import Disks
from prime.parts.fleet import Fleet
from prime.parts.post import Post
from prime.schedule import Schedule
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

# As for cron, a longer step back is a correction, and waiting it out would stop the fleet. `slots` keeps those that
# have fired from firing again.
LONGEST_STEP_BACK = 3 * 3600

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
        """
    ],
)


@dataclass
class Entry:
    soul: str
    job: str  # "duty", or a digest of the prompt.
    written: str
    data: dict[str, Any]
    last: float = 0.0  # Every slot up to here has been run or counted as missed.
    signal: str | None = None
    next: float | None = None


class Scheduler(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        zoo.db.migrate(SCHEMA)
        self.entries: list[Entry] = []
        self.bell = Bell()

    def reload(self) -> None:
        self.entries = []
        for name, soul in self.zoo.settings.fleet.items():
            self.entries.append(Entry(name, "duty", soul.schedule, {"duty": True}))
            for job in dict.fromkeys(soul.jobs):
                digest = hashlib.sha256(f"{job.schedule}\n{job.prompt}".encode()).hexdigest()[:12]
                self.entries.append(Entry(name, digest, job.schedule, {"text": job.prompt}))
        known = {(row["soul"], row["job"]): row for row in self.zoo.db.rows("SELECT * FROM jobs")}
        with self.zoo.db.transaction():
            self.zoo.db.run("DELETE FROM jobs")
            for entry in self.entries:
                self._restore(entry, known.get((entry.soul, entry.job)))
        self.bell.ring()

    async def serve(self) -> None:
        while True:
            self.tick()
            await self.bell.wait(until_tick())  # The wall clock can jump at any time, so no long sleep is safe.

    def tick(self) -> None:
        now = self.zoo.clock.now()
        for entry in self.entries:
            if entry.last > now + LONGEST_STEP_BACK:
                interval = Schedule.parse(entry.written).interval  # Its slots stay where they were.
                self._advance(entry, entry.last + (now - entry.last) // interval * interval if interval else now)
            elif entry.next is not None and entry.next <= now and self._is_free(entry):
                self._fire(entry, now)

    def describe(self, status: dict[str, Any]) -> None:
        upcoming: dict[str, int] = {}
        for entry in sorted((e for e in self.entries if e.next), key=lambda e: e.next or 0, reverse=True):
            upcoming[entry.soul] = int(entry.next or 0)
        for soul in status["souls"]:
            soul["next_run"] = upcoming.get(soul["name"])

    async def prune(self, before: float) -> None:
        self.zoo.db.run("DELETE FROM slots WHERE slot < ?", before)

    def _restore(self, entry: Entry, row: Row | None) -> None:
        """A new or changed schedule counts from now."""
        if row:
            entry.signal = row["signal"]
        elif entry.job == "duty" and self.zoo.settings.souls[entry.soul].first_run:
            entry.signal = self.zoo.part(Post).announce("request", entry.soul, entry.data | {"first": True}).id
        self._advance(entry, row["last"] if row and row["schedule"] == entry.written else int(self.zoo.clock.now()))

    def _is_free(self, entry: Entry) -> bool:
        """While the last slot still waits or runs, later ones pile up into a single catch-up."""
        overlaps = entry.signal and self.zoo.signals.is_queued(entry.signal)
        return not (
            overlaps or self.zoo.part(Fleet).hold_on(entry.soul) or self.zoo.part(Disks).keep_waiting(entry.soul)
        )

    def _fire(self, entry: Entry, now: float) -> None:
        slot, count = Schedule.parse(entry.written).due(entry.last, now, self.zoo.settings.zone)
        with self.zoo.db.transaction():
            sql = "INSERT OR IGNORE INTO slots VALUES (?, ?, ?, ?)"
            if self.zoo.db.run(sql, entry.soul, entry.job, slot, count - 1).rowcount:
                data = entry.data | {"slot": int(slot), "missed": count - 1}
                entry.signal = self.zoo.part(Post).announce("request", entry.soul, data).id
            self._advance(entry, slot)

    def _advance(self, entry: Entry, last: float) -> None:
        sql = "REPLACE INTO jobs VALUES (?, ?, ?, ?, ?)"
        self.zoo.db.run(sql, entry.soul, entry.job, entry.written, last, entry.signal)
        entry.last, entry.next = last, Schedule.parse(entry.written).next_after(last, self.zoo.settings.zone)
