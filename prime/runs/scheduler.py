"""Runs each slot of each schedule once. A slot and its signal are one transaction."""

import asyncio
import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict, cast

from bridges.dataspace.facts import schedule_fact
from bridges.dataspace.service import Publisher
from bridges.dataspace.space import Fact
from bridges.host.api import Config
from bridges.host.delivery import INBOX, ReplyTo
from bridges.host.events import Events
from bridges.host.messages import Json, RunRecord
from bridges.host.schedule import Schedule
from bridges.host.service import Service
from bus.log import SignalLog
from bus.signal import PRIME
from prime.broker.router import Router
from prime.health.disks import Disks
from prime.health.upgrades import Upgrades
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from zoolib.aio import Bell
from zoolib.clock import Clock, until_tick
from zoolib.database import Database, Schema
from zoolib.text import one_line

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
        """,
        "ALTER TABLE jobs ADD COLUMN local_time TEXT",
    ],
)


class _StoredJob(TypedDict):
    soul: str
    job: str
    schedule: str
    last: float
    signal: str | None
    local_time: str | None


@dataclass
class Entry:
    soul: str
    job: str  # "duty", or a digest of the prompt.
    written: str
    data: Json
    reply_to: ReplyTo | None = None  # Where its results go. Its `job` is their title.
    last: float = 0.0  # Every slot up to here has been run or counted as missed.
    signal: str | None = None
    next: float | None = None
    local_time: str | None = None  # What the operator's clock showed at the last slot that ran.


@dataclass(eq=False)
class Scheduler(Service, Publisher):
    settings: Config[Settings]
    db: Database
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    signals: SignalLog
    router: Router
    fleet: Fleet
    disks: Disks
    upgrades: Upgrades

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self.entries: list[Entry] = []
        self.bell = Bell()
        self._broken_by_upgrade: set[tuple[str, str]] = set()
        self.events.run_ended.listen(self._on_run_ended)

    def commit(self) -> None:
        self.entries = []
        for name, soul in self.settings().fleet.items():
            self.entries.append(Entry(name, "duty", soul.schedule, {"duty": True}))
            for job in dict.fromkeys(soul.jobs):
                place = "" if job.deliver == INBOX else f"\n{job.deliver}"
                digest = hashlib.sha256(f"{job.schedule}\n{job.prompt}{place}".encode()).hexdigest()[:12]
                reply_to = (
                    None if job.deliver == "none" else ReplyTo(job.deliver, job=one_line(job.prompt, 60) or "job")
                )
                self.entries.append(Entry(name, digest, job.schedule, {"text": job.prompt}, reply_to))
        stored = cast(list[_StoredJob], self.db.rows("SELECT * FROM jobs"))
        known = {(row["soul"], row["job"]): row for row in stored}
        with self.db.transaction():
            self.db.run("DELETE FROM jobs")
            for entry in self.entries:
                self._restore(entry, known.pop((entry.soul, entry.job), None))
            for gone in known.values():
                if gone["signal"] and gone["soul"] in self.settings().fleet:
                    self._cancel_wait(gone["signal"])
        self.bell.ring()

    async def serve(self) -> None:
        while True:
            if any(self._is_due(entry, self.clock.now()) for entry in self.entries):
                await self.disks.update()  # One may have gone since the last look.
            self.tick()
            await self.bell.wait(until_tick())  # The wall clock can jump at any time, so no long sleep is safe.

    def tick(self) -> None:
        now = self.clock.now()
        for entry in self.entries:
            if entry.last > now + LONGEST_STEP_BACK:
                interval = Schedule.parse(entry.written).interval  # Its slots stay where they were.
                entry.local_time = None
                self._advance(entry, entry.last + (now - entry.last) // interval * interval if interval else now)
            elif self._is_due(entry, now):
                self._fire(entry, now)

    def next_runs(self) -> dict[str, int]:
        latest_first = sorted(((entry.next, entry.soul) for entry in self.entries if entry.next), reverse=True)
        return {soul: int(moment) for moment, soul in latest_first}

    async def published(self) -> list[Fact]:
        return [schedule_fact(e.soul, e.job, e.written, e.next) for e in self.entries if e.next]

    async def prune(self, before: float) -> None:
        self.db.run("DELETE FROM slots WHERE slot < ?", before)

    def _restore(self, entry: Entry, row: _StoredJob | None) -> None:
        """Take a job up where it was left. A new or changed schedule counts from now."""
        if row:
            entry.signal = row["signal"]
        elif entry.job == "duty" and self.settings().souls[entry.soul].first_run:
            entry.signal = self.router.announce("request", entry.soul, entry.data | {"first": True}).id
        if row and row["schedule"] == entry.written:
            sql = "SELECT 1 FROM slots WHERE soul = ? AND job = ? AND slot = ?"
            has_run = self.db.value(sql, entry.soul, entry.job, row["last"])
            entry.local_time = row["local_time"] or (self._local_time(row["last"]) if has_run else None)
            self._advance(entry, row["last"])
        else:
            self._advance(entry, int(self.clock.now()))

    def _cancel_wait(self, signal: str) -> None:
        """Cancel the slot of a removed job if it waits for a model or a budget, or it could still run days later."""
        if self.signals.is_set_aside(signal) and (request := self.signals.get(signal)):
            self.signals.withdraw(signal)
            self.router.respond(PRIME, request, {"text": "cancelled", "outcome": "cancelled"})

    def _is_due(self, entry: Entry, now: float) -> bool:
        """Whether to run a slot now. While the last still waits or runs, later ones pile up into a single catch-up."""
        if entry.next is None or entry.next > now:
            return False
        if self.upgrades.is_stale and (entry.soul, entry.job) in self._broken_by_upgrade:
            return False
        overlaps = entry.signal and self.signals.is_queued(entry.signal)
        return not (overlaps or self.fleet.hold_on(entry.soul) or self.disks.keep_waiting(entry.soul))

    def _fire(self, entry: Entry, now: float) -> None:
        slot, count = Schedule.parse(entry.written).due(self._since(entry), now, self.settings().zone)
        with self.db.transaction():
            sql = "INSERT OR IGNORE INTO slots VALUES (?, ?, ?, ?)"
            if self.db.run(sql, entry.soul, entry.job, slot, count - 1).rowcount:
                data = entry.data | {"slot": int(slot), "missed": count - 1}
                entry.signal = self._request(entry.soul, data, entry.reply_to)
            entry.local_time = self._local_time(slot)
            self._advance(entry, slot)

    def _request(self, soul: str, data: Json, reply_to: ReplyTo | None) -> str:
        """Queue a job's request with the place for its result, and give its id. Call this in a transaction."""
        if not reply_to:
            return self.router.announce("request", soul, data).id
        request = self.router.announce("request", soul, data | {"delivered": True})  # The soul is told what that means.
        self.router.replies.expect(request, reply_to)
        return request.id

    def _on_run_ended(self, run: RunRecord) -> None:
        if run["trigger"] == "schedule" and run["outcome"] not in ("ok", "cancelled"):
            self.tasks.create_task(self._take_back_slot(run["soul"], run["signal"]))

    async def _take_back_slot(self, soul: str, signal: str) -> None:
        """Take back a slot that a missing disk or changed code may have spoilt. It runs again once that is mended."""
        lacks_disk = await self.disks.may_have_failed(soul)
        is_stale = await self.upgrades.look()
        entry = next((entry for entry in self.entries if entry.signal == signal), None)
        if not (entry and (lacks_disk or is_stale)) or self.signals.is_queued(signal):
            return
        if is_stale:
            self._broken_by_upgrade.add((soul, entry.job))
        with self.db.transaction():
            sql = "DELETE FROM slots WHERE soul = ? AND job = ? AND slot = ?"
            if self.db.run(sql, soul, entry.job, entry.last).rowcount:
                entry.local_time = None
                self._advance(entry, entry.last - (Schedule.parse(entry.written).interval or 1))

    def _local_time(self, moment: float) -> str:
        return datetime.fromtimestamp(moment, self.settings().zone).replace(tzinfo=None).isoformat()

    def _since(self, entry: Entry) -> float:
        """Give the moment after which slots count. A day's 08:00 that has run does not recur in a new time zone."""
        if not (entry.local_time and Schedule.parse(entry.written).names_hours):
            return entry.last
        in_this_zone = datetime.fromisoformat(entry.local_time).replace(tzinfo=self.settings().zone)
        return max(entry.last, in_this_zone.timestamp())

    def _advance(self, entry: Entry, last: float) -> None:
        sql = "REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?)"
        self.db.run(sql, entry.soul, entry.job, entry.written, last, entry.signal, entry.local_time)
        entry.last = last
        entry.next = Schedule.parse(entry.written).next_after(self._since(entry), self.settings().zone)
