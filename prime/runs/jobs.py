"""Carries out what souls and the operator do to jobs, and stops a soul's jobs when its grant ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

from bridges.authority.grants import Grants
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.delivery import INBOX, NOSTR, ReplyTo
from bridges.host.messages import Json
from bridges.host.service import Service
from bridges.run import Run
from bridges.schedule.api import JobApi, ShownJob
from bridges.schedule.capability import JobHost, Occasion
from bridges.schedule.job import Job, job_named
from bridges.schedule.store import JobStore
from bus.log import SignalLog
from bus.signal import OPERATOR, PRIME
from prime.broker.replies import Replies
from prime.history.runs import Runs
from prime.runs.scheduler import Scheduler
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, UsageError, ZooError
from zoolib.text import counted


def job_served_by(signals: SignalLog, run: Run) -> Json:
    """Give the data of the job of zoo.toml that this run serves, or nothing for any other run."""
    request = signals.get(run.serves)
    is_job = request and (request.principal, request.origin, request.to) == (PRIME, "", run.soul) and not run.helper
    return request.data if request and is_job else {}


@dataclass(eq=False)
class JobService(Service, JobHost, JobApi):
    settings: Config[Settings]
    db: Database
    clock: Clock
    alerts: Alerts
    signals: SignalLog
    runs: Runs
    grants: Grants
    replies: Replies
    fleet: Fleet
    store: JobStore
    scheduler: Scheduler
    cancel_request: Callable[[str], None]

    def __post_init__(self) -> None:
        self._bell = Bell()
        self.grants.listeners.append(self._bell.ring)

    async def serve(self) -> None:
        while True:
            self._stop_ungranted()
            await self._bell.wait()

    async def jobs(self) -> list[ShownJob]:
        return [job.shown(self.next_time(job), self._lacks(job)) for job in self._all()]

    async def run_job(self, id: str) -> str:
        job = await self._named(id)
        self.fleet.require_free(self.settings().soul_named(job.soul))
        if job.origin and not self.scheduler.may_schedule(job.soul):
            raise Denied(f"{job.soul} no longer holds `schedule`; run `zoo grant {job.soul} schedule true`")
        if lacks := self._lacks(job):
            raise Denied(f"job {job.id} waits for {', '.join(lacks)}")
        task = self.run_now(job)
        await self.db.synced()
        return task

    async def remove_job(self, id: str) -> None:
        if not (job := await self._named(id)).origin:
            raise UsageError(f"job {job.id} is one of zoo.toml; `zoo jobs remove` takes it out there")
        self.cancel_run(job)
        self.remove(job)
        await self.db.synced()

    def occasion(self, run: Run) -> Occasion:
        request, record = self.signals.get(run.serves), self.runs.get(run.id)
        if run.soul not in self.settings().fleet or not record:
            raise Denied("only a run of a soul has jobs")
        is_asked, job = False, ""
        # A run that another soul's notice or word has started may serve the same request.
        if request and (record["signal"] == request.id or (record["kind"], request.to) == ("answer", run.soul)):
            is_asked = request.principal == OPERATOR and request.is_talk
            job = request.data.get("job", "") if request.principal == PRIME else ""
        place = replace(self.replies.place_of(run.thread) or ReplyTo(INBOX), job="")
        return Occasion(is_asked, job, self.signals.is_private(run.thread), place, record["ended"] or self.clock.now())

    def zone(self) -> tzinfo:
        return self.settings().zone

    def channels(self) -> Sequence[str]:
        settings = self.settings()
        return [INBOX, *settings.gateway.platforms, *([NOSTR] if settings.nostr.operator else [])]

    def next_time(self, job: Job) -> float | None:
        entry = self.scheduler.entry_of(job)
        return self.scheduler.next_run(entry) if entry else None

    def save(self, job: Job) -> None:
        with self.db.transaction():
            self.store.save(job, self.clock.now())
            self.scheduler.plan()

    def remove(self, job: Job) -> None:
        with self.db.transaction():
            self.store.remove(job)
            self.scheduler.plan()

    def cancel_run(self, job: Job) -> None:
        if (entry := self.scheduler.entry_of(job)) and entry.signal:
            self.cancel_request(entry.signal)

    def run_now(self, job: Job) -> str:
        entry = self.scheduler.entry_of(job)
        if entry is None or (entry.signal and self.signals.is_queued(entry.signal)):
            raise ZooError(f"job {job.id} is already under way")
        return self.scheduler.run_now(entry)

    async def synced(self) -> None:
        await self.db.synced()

    def _lacks(self, job: Job) -> list[str]:
        return self.scheduler.readiness.lacks(job.soul, job.given)

    def _all(self) -> list[Job]:
        return self.store.written(self.settings(), self.clock.now()) + self.store.own()

    async def _named(self, start: str) -> Job:
        id = job_named(await self.jobs(), start)["id"]
        return next(job for job in self._all() if job.id == id)

    def _stop_ungranted(self) -> None:
        """Pause the jobs of each soul that has lost its grant, so that a later grant does not revive them unasked.

        A soul that is only switched off keeps its jobs.
        """
        settings, jobs = self.settings(), self.store.own()
        for soul in {job.soul for job in jobs} - (settings.souls.keys() - settings.fleet.keys()):
            if self.scheduler.may_schedule(soul):
                continue
            own = [job for job in jobs if job.soul == soul]
            for job in own:
                self.cancel_run(job)
            if active := [job for job in own if job.state == "active"]:
                for job in active:
                    self.save(replace(job, state="paused"))
                text = f"{soul} no longer holds `schedule`, which pauses {counted(len(active), 'job')}. See `zoo jobs`."
                self.alerts.hold(f"jobs:{soul}", text, soul=soul, seconds=86400)
