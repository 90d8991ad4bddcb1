"""Runs each slot of each schedule once. A slot and its signal are one transaction."""

import asyncio
from dataclasses import dataclass, replace
from datetime import datetime

from bridges.authority.grants import Grants
from bridges.dataspace.facts import schedule_fact
from bridges.dataspace.service import Publisher
from bridges.dataspace.space import Fact
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.messages import Json, RunRecord
from bridges.host.service import Service
from bridges.schedule.capability import Scheduling
from bridges.schedule.job import Job
from bridges.schedule.store import JobStore
from bus.labels import NONE, Labels, joined
from bus.log import SignalLog
from bus.signal import PRIME
from prime.broker.replies import Replies
from prime.broker.router import Router
from prime.health.disks import Disks
from prime.health.upgrades import Upgrades
from prime.history.runs import Runs
from prime.runs.readiness import Readiness
from prime.runs.schedules import Entry, ScheduleStore, StoredEntry
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from zoolib.aio import Bell
from zoolib.clock import Clock, until_tick
from zoolib.database import Database
from zoolib.wall_time import spell_time

# As for cron, a longer step back is a correction, and waiting it out would stop the fleet. `slots` keeps those that
# have fired from firing again.
LONGEST_STEP_BACK = 3 * 3600


@dataclass(eq=False)
class Scheduler(Service, Publisher):
    settings: Config[Settings]
    db: Database
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    alerts: Alerts
    signals: SignalLog
    runs: Runs
    grants: Grants
    store: JobStore
    router: Router
    replies: Replies
    fleet: Fleet
    disks: Disks
    upgrades: Upgrades
    readiness: Readiness

    def __post_init__(self) -> None:
        self._schedules = ScheduleStore(self.db)
        self.entries: list[Entry] = []
        self.bell = Bell()
        self._broken_by_upgrade: set[tuple[str, str]] = set()
        self._waiting: dict[str, list[str]] = {}  # What the operator was told that each job lacks.
        self.events.run_ended.listen(self._on_run_ended)

    def commit(self) -> None:
        with self.db.transaction():
            for job in self.store.take_up(self.store.written(self.settings(), self.clock.now()), self.clock.now()):
                text = f"The job of {job.soul} {job.schedule} is not run: that time had long passed when it was added."
                self.alerts.hold(f"jobs:{job.id}", f"{text} See `zoo jobs`.", soul=job.soul, seconds=86400)
            self.plan()

    def plan(self) -> None:
        """Make the entries anew, from the settings and the stored jobs."""
        fleet = self.settings().fleet
        self.entries = [Entry(name, "duty", soul.schedule, {"duty": True}) for name, soul in fleet.items()]
        for job in self.store.written(self.settings(), self.clock.now()) + self.store.own():
            if job.soul in fleet:
                self.entries.append(Entry(job.soul, job.key, job.schedule, _request_of(job), job))
        known = self._schedules.entries()
        fresh = [entry for entry in self.entries if (entry.soul, entry.job) not in known]
        with self.db.transaction():
            self._schedules.clear_entries()
            for entry in self.entries:
                self._restore(entry, known.pop((entry.soul, entry.job), None))
            for gone in known.values():
                if gone["signal"] and gone["soul"] in fleet and self._cancel_wait(gone["signal"]):
                    edited = (e for e in fresh if (e.soul, e.written) == (gone["soul"], gone["schedule"]))
                    if heir := next(edited, None):  # Or a one-off that is edited while it waits would never run.
                        self._reopen(heir)
        self.bell.ring()

    async def serve(self) -> None:
        self.plan()  # After a failure, such as a full disk, the entries may be ahead of what was stored.
        while True:
            if any(self._is_due(entry, self.clock.now()) for entry in self.entries):
                await self.disks.update()  # One may have gone since the last look.
            self.tick()
            await self.bell.wait(until_tick())  # The wall clock can jump at any time, so no long sleep is safe.

    def tick(self) -> None:
        now = self.clock.now()
        for entry in self.entries:
            if entry.last > now + LONGEST_STEP_BACK:
                interval = entry.times.interval  # Its slots stay where they were.
                entry.local_time = None
                self._advance(entry, entry.last + (now - entry.last) // interval * interval if interval else now)
            elif not self._is_due(entry, now):
                continue
            elif not (entry.source and self._waits(entry.source)):
                (self._fire_once if entry.times.at else self._fire)(entry, now)
            elif not entry.times.at:  # A one-off job runs late, and any other at its next time.
                self._advance(entry, entry.times.due(self._since(entry), now, self.settings().zone)[0])

    def entry_of(self, job: Job) -> Entry | None:
        return next((entry for entry in self.entries if (entry.soul, entry.job) == (job.soul, job.key)), None)

    def may_schedule(self, soul: str) -> bool:
        """Whether a soul's own jobs may run. A grant whose uses are spent has not ended."""
        return any((grant.holder, grant.cap) == (soul, Scheduling.key) for grant in self.grants.all())

    def run_now(self, entry: Entry) -> str:
        """Queue a run that stands for no slot, and give the id of its request."""
        with self.db.transaction():
            request = self._request(entry, {})
            self._advance(entry, entry.last)
        return request

    def next_run(self, entry: Entry) -> float | None:
        """Say when an entry will next run. Nobody knows while its soul is paused, stopped or failed."""
        return None if self.fleet.hold_on(entry.soul) else entry.next

    def next_runs(self) -> dict[str, int]:
        latest_first = sorted(((at, e.soul) for e in self.entries if (at := self.next_run(e))), reverse=True)
        return {soul: int(moment) for moment, soul in latest_first}

    async def published(self) -> list[Fact]:
        return [schedule_fact(e.soul, e.job, e.written, e.next) for e in self.entries if e.next]

    def labels_of(self, fact: Fact) -> Labels:
        named = (e.source for e in self.entries if (e.soul, e.job) == (fact.get("soul"), fact.get("job")))
        return joined(job.labels for job in named if job)

    async def prune(self, before: float) -> None:
        self._schedules.prune(before)
        self.store.prune(before, self.store.written(self.settings(), self.clock.now()))
        self.plan()

    def _restore(self, entry: Entry, row: StoredEntry | None) -> None:
        """Take a job up where it was left. A new, changed or resumed schedule counts from now."""
        if row:
            entry.signal = row["signal"]
        elif entry.job == "duty" and self.settings().souls[entry.soul].first_run:
            entry.signal = self.router.announce("request", entry.soul, entry.data | {"first": True}).id
        if row and row["schedule"] == entry.stored_schedule:
            has_run = self._schedules.has_run(entry, row["last"])
            entry.local_time = row["local_time"] or (self._local_time(row["last"]) if has_run else None)
            self._advance(entry, row["last"])
        else:
            self._advance(entry, int(self.clock.now()))

    def _cancel_wait(self, signal: str) -> bool:
        """Cancel a slot if it waits for a model or a budget, and say whether it did."""
        if request := self.signals.get(signal) if self.signals.set_aside.has(signal) else None:
            self.signals.withdraw(signal)
            self.router.respond(PRIME, request, {"text": "cancelled", "outcome": "cancelled"})
        return request is not None

    def _gives_way(self, entry: Entry, signal: str) -> bool:
        """Whether only the model's part of a duty's slot waits. The rest of the duty must not stop for that."""
        if entry.source or not self.signals.set_aside.has(signal):
            return False
        return self.runs.outcome_for(entry.soul, signal) == "partial"

    def _is_due(self, entry: Entry, now: float) -> bool:
        """Whether to run a slot now. While the last still waits or runs, later ones pile up into a single catch-up."""
        if entry.next is None or entry.next > now:
            return False
        if self.upgrades.is_stale and (entry.soul, entry.job) in self._broken_by_upgrade:
            return False
        if entry.source and entry.source.origin and not self.may_schedule(entry.soul):
            return False
        overlaps = entry.signal and self.signals.is_queued(entry.signal) and not self._gives_way(entry, entry.signal)
        return not (overlaps or self.fleet.hold_on(entry.soul) or self.disks.keep_waiting(entry.soul))

    def _waits(self, job: Job) -> bool:
        """Whether a job that is due lacks something. An alert says what."""
        lacks = self.readiness.lacks(job.soul, job.given)
        if lacks != self._waiting.get(job.id, []):
            self._waiting[job.id], cause = lacks, f"jobs:{job.id}:waiting"
            if lacks:
                text = f"The job “{job.title}” of {job.soul} is due, but waits for {', '.join(lacks)}."
                self.alerts.hold(cause, text, soul=job.soul, seconds=86400, private=True)
            else:
                self.alerts.clear(cause)
        return bool(lacks)

    def _fire(self, entry: Entry, now: float) -> None:
        slot, count = entry.times.due(self._since(entry), now, self.settings().zone)
        with self.db.transaction():
            if self._schedules.claim(entry, slot, missed=count - 1):
                if entry.signal:
                    self._cancel_wait(entry.signal)
                self._request(entry, {"slot": int(slot), "missed": count - 1})
                self._count_run(entry)
            entry.local_time = self._local_time(slot)
            self._advance(entry, slot)

    def _fire_once(self, entry: Entry, now: float) -> None:
        slot = entry.times.moment(self.settings().zone)
        data = {"slot": int(slot), "missed": 0, "due": spell_time(slot, self.settings().zone)}
        with self.db.transaction():
            self._request(entry, data)
            self._count_run(entry)
            self._advance(entry, now)

    def _request(self, entry: Entry, more: Json) -> str:
        """Queue an entry's request with the place for its result, and give its id. Call this in a transaction."""
        job, data = entry.source, entry.data | more
        origin, labels = (job.origin, job.labels) if job else ("", NONE)
        entry.signal = (request := self.router.announce("request", entry.soul, data, origin, labels)).id
        if job and job.place:
            self.replies.expect(request, replace(job.place, job=job.title))
        return request.id

    def _count_run(self, entry: Entry) -> None:
        if entry.source and (job := entry.source.after_run()) != entry.source:
            self._keep(entry, job)

    def _reopen(self, entry: Entry) -> None:
        """Let a one-off job run again, whose run came to nothing."""
        if entry.source and entry.times.at and entry.source.state == "done":
            self._keep(entry, replace(entry.source, state="active"))
            self._advance(entry, entry.last)

    def _keep(self, entry: Entry, job: Job) -> None:
        self.store.save(job, self.clock.now())
        entry.source = job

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
        if "slot" not in (request.data if (request := self.signals.get(signal)) else {}):
            return
        if is_stale:
            self._broken_by_upgrade.add((soul, entry.job))
        with self.db.transaction():
            self._reopen(entry)
            if self._schedules.release(entry, entry.last):
                entry.local_time = None
                self._advance(entry, entry.last - (entry.times.interval or 1))

    def _local_time(self, moment: float) -> str:
        return datetime.fromtimestamp(moment, self.settings().zone).replace(tzinfo=None).isoformat()

    def _since(self, entry: Entry) -> float:
        """Give the moment after which slots count. A day's 08:00 that has run does not recur in a new time zone."""
        if not (entry.local_time and entry.times.names_hours):
            return entry.last
        in_this_zone = datetime.fromisoformat(entry.local_time).replace(tzinfo=self.settings().zone)
        return max(entry.last, in_this_zone.timestamp())

    def _advance(self, entry: Entry, last: float) -> None:
        self._schedules.save(entry, last)
        entry.last = last
        times, zone = entry.times, self.settings().zone
        if entry.source and (entry.source.state != "active" or entry.source.is_off):
            entry.next = None
        else:
            entry.next = times.moment(zone) if times.at else times.next_after(self._since(entry), zone)


def _request_of(job: Job) -> Json:
    """Give the data of a job's requests. The soul is told whether the job is its own, and the result delivered."""
    data: Json = {"job": job.origin and job.id, "delivered": bool(job.place), "script_only": job.is_script_only}
    if given := job.given:
        data |= {"skills": list(given.skills), "script": given.script, "workdir": given.workdir}
        data["hosts"] = list(given.hosts)
    return {"text": job.prompt} | {key: value for key, value in data.items() if value}
