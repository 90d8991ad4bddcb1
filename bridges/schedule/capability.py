"""The `schedule` capability lets a soul set jobs for itself, with Hermes' `cronjob` tool.

Only a one-off that is set while the operator's own request is served needs no approval. A job's run is no such request,
so no job can prolong itself unasked.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any, Literal, NotRequired, Protocol, TypedDict

from pydantic import Field, model_validator

from bridges.declare import Arguments, Call, Capability, tool
from bridges.flow.service import Flow
from bridges.host.delivery import INBOX, ReplyTo
from bridges.run import Run
from bridges.schedule.api import JobState
from bridges.schedule.job import NOWHERE, Job
from bridges.schedule.store import JobStore
from bridges.schedule.when import job_schedule
from bus.labels import private
from zoolib.clock import Clock
from zoolib.errors import Denied, UsageError
from zoolib.wall_time import spell_time

MAX_JOBS = 50  # Of one soul, that are not done.
CHANGES_PER_HOUR = 30  # Of one soul. To pause or remove a job is always possible.
MAX_UNASKED = 10  # In one run, with no approval.
_STOPPING = ("pause", "remove")
_PLANTING = ("create", "update", "resume")


@dataclass(frozen=True)
class Occasion:
    """Why a run takes place, by Prime's stamps."""

    is_asked: bool  # The operator has asked this soul, in words.
    job: str  # The id of the soul's own job that it works for, if any.
    is_private: bool
    place: ReplyTo  # Where it was asked for.
    time: float  # Of the call. For one that waited for approval, when it began to wait.


class JobHost(Protocol):
    def occasion(self, run: Run) -> Occasion: ...
    def zone(self) -> tzinfo: ...
    def channels(self) -> Sequence[str]:
        """Name the ways to the operator that are set up."""

    def next_time(self, job: Job) -> float | None: ...
    def save(self, job: Job) -> None: ...
    def remove(self, job: Job) -> None: ...
    def cancel_run(self, job: Job) -> None: ...
    def run_now(self, job: Job) -> str: ...
    async def synced(self) -> None: ...


class Cronjob(Arguments):
    action: Literal["create", "list", "update", "pause", "resume", "remove", "run"]
    job_id: str = Field("", max_length=64)
    prompt: str = Field("", max_length=10_000, description="What to do or say then. It gets no other context")
    schedule: str = Field(
        "", max_length=200, description="Once: 30m, 21:00, 2027-01-05T09:00. Repeating: every 2h, 0 9 * * *"
    )
    name: str = Field("", max_length=100)
    repeat: int = Field(0, ge=0, description="Times, if not for ever")
    deliver: str = Field("", max_length=100, description="Leave it out to answer where you were asked")

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, given: Any) -> Any:
        """Drop what says nothing. Many models fill in every argument that they know from Hermes."""
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value not in (None, "", [], {}, False)}


class Listed(TypedDict):
    job_id: str
    name: NotRequired[str]
    prompt: NotRequired[str]
    schedule: str
    deliver: str
    state: JobState | Literal["removed"]
    next_run: NotRequired[str]
    runs_left: NotRequired[int]


class Scheduling(Capability):
    key = "schedule"

    def __init__(self, host: JobHost, store: JobStore, clock: Clock, flow: Flow) -> None:
        self._host, self._store, self._clock, self._flow = host, store, clock, flow

    def permit(self, call: Call, method: str, args: Cronjob) -> None:
        if call.run.helper:
            raise Denied("a helper has no jobs; say in your answer what should be scheduled")
        soul, occasion, now = call.run.soul, self._host.occasion(call.run), self._clock.now()
        if args.action == "list":
            return
        job = self._changed(call.run, occasion, args)
        if args.action in _STOPPING:
            return
        others = [other for other in self._store.own(soul) if other.state != "done" and other.key != job.key]
        if len(others) >= MAX_JOBS and job.state != "done":
            raise Denied(f"a soul may have {MAX_JOBS} jobs; remove one first")
        if self._store.changes(soul, now - 3600, now) >= CHANGES_PER_HOUR:
            raise Denied(f"a soul may set, change or start {CHANGES_PER_HOUR} jobs in an hour")

    def must_ask(self, call: Call, method: str, args: Cronjob) -> str:
        if args.action == "list":
            return ""
        job = self._changed(call.run, occasion := self._host.occasion(call.run), args)
        if args.action in _STOPPING and (occasion.is_asked or occasion.job == job.id):
            return ""
        planting = self._flow.why_not_plant(call.run, "this job") if args.action in _PLANTING else ""
        if not occasion.is_asked:
            why = "You did not ask this soul for it"
        elif args.action != "run" and not job.times.at:
            why = "It repeats"
        elif job.place is None:
            why = "Its result would go to nobody"
        elif call.run.counts.get("jobs", 0) >= MAX_UNASKED:
            why = f"This run has already set or started {MAX_UNASKED} jobs"
        else:
            return planting and f"{planting} It {self._timing(job, occasion)}."
        return f"{why}. The job {self._timing(job, occasion)}. {planting}".strip()

    def provenance(self, run: Run, method: str, args: Cronjob) -> str:
        """Quote the prompt of a job that the call names only by its id, to the operator alone."""
        job = next((job for job in self._store.own(run.soul) if job.id == args.job_id), None)
        return f"Its prompt is now: {job.prompt}" if job else ""

    @tool
    async def cronjob(self, call: Call, args: Cronjob) -> Listed | list[Listed]:
        """Set a reminder or a job for yourself, or manage yours. Times are local."""
        run, occasion = call.run, self._host.occasion(call.run)
        if args.action == "list":
            jobs = [job for job in self._store.own(run.soul) if job.state != "done"]
            for job in jobs:
                _note_reading(run, occasion, job)
            return [self._listed(job, occasion) for job in jobs]
        job = self._changed(run, occasion, args)
        if args.action != "create":
            _note_reading(run, occasion, job)
        if args.action == "run":
            self._host.run_now(job)
        elif args.action not in _STOPPING:
            self._host.save(job)
        else:
            if occasion.job != job.id:
                self._host.cancel_run(job)
            (self._host.remove if args.action == "remove" else self._host.save)(job)
        if args.action not in _STOPPING:
            run.count("jobs")
            self._store.count_change(run.soul, self._clock.now())
        await self._host.synced()
        listed = self._listed(job, occasion)
        return listed | {"state": "removed"} if args.action == "remove" else listed

    def _changed(self, run: Run, occasion: Occasion, args: Cronjob) -> Job:
        """Give the job as the call would leave it. Nothing is changed."""
        if args.action == "create":
            return self._created(run, occasion, args)
        job = next((job for job in self._store.own(run.soul) if job.id == args.job_id), None)
        if job is None:
            raise UsageError(f"you have set no job with the job_id {args.job_id!r}; the action `list` gives yours")
        if args.action == "update":
            return self._updated(replace(job, labels=job.labels | run.seen.labels), occasion, args)
        if args.action == "resume" and job.state == "done":
            raise UsageError("this job is done; update its schedule to have it run again")
        if args.action in ("pause", "resume") and job.state != "done":
            return replace(job, state="paused" if args.action == "pause" else "active")
        return job

    def _created(self, run: Run, occasion: Occasion, args: Cronjob) -> Job:
        if not (args.schedule.strip() and args.prompt.strip()):
            raise UsageError("a new job needs a schedule and a prompt")
        new = Job(run.soul, secrets.token_hex(6), "", "", occasion.place, origin=run.origin or run.soul)
        new = replace(new, labels=run.seen.labels)
        new = self._updated(new, occasion, args)
        return next((job for job in self._store.own(run.soul) if replace(job, key=new.key) == new), new)

    def _updated(self, job: Job, occasion: Occasion, args: Cronjob) -> Job:
        job = replace(
            job,
            prompt=args.prompt.strip() or job.prompt,
            name=args.name.strip() or job.name,
            place=self._place(args.deliver, occasion) if args.deliver else job.place,
            is_private=job.is_private or occasion.is_private,
        )
        if not (args.schedule or args.repeat):
            return job
        repeat = args.repeat or job.runs_left or 0
        schedule = job_schedule(args.schedule or job.schedule, args.repeat, occasion.time, self._host.zone())
        job = replace(job, schedule=schedule, state="active" if job.state == "done" else job.state)
        return replace(job, runs_left=None if job.times.at else repeat or None)

    def _place(self, deliver: str, occasion: Occasion) -> ReplyTo | None:
        name, channels = deliver.strip().lower(), self._host.channels()
        if name in ("origin", occasion.place.channel):
            return occasion.place
        if name == NOWHERE:
            return None
        if name not in ("local", *channels):  # In Hermes, `local` keeps the result and sends it nowhere.
            raise UsageError(f"deliver may be origin, {', '.join(channels)} or {NOWHERE}, not {deliver!r}")
        return ReplyTo(INBOX if name == "local" else name)

    def _timing(self, job: Job, occasion: Occasion) -> str:
        zone = self._host.zone()
        if job.times.at:
            return f"is for {spell_time(job.times.moment(zone), zone)}"
        first = spell_time(job.times.next_after(occasion.time, zone) or 0, zone)
        return f"runs on “{job.schedule}”, {f'{job.runs_left} times' if job.runs_left else 'for ever'}, from {first}"

    def _listed(self, job: Job, occasion: Occasion) -> Listed:
        """Describe a job to its soul. The words of a private one are for the operator's requests and its own runs."""
        shown = job.shown(self._host.next_time(job))
        listed = Listed(job_id=job.id, schedule=job.schedule, deliver=shown["deliver"], state=job.state)
        if _shows_words(occasion, job):
            listed |= {"name": job.name, "prompt": job.prompt}
        if shown["next"]:
            listed["next_run"] = spell_time(shown["next"], self._host.zone())
        if job.runs_left:
            listed["runs_left"] = job.runs_left
        return listed


def _shows_words(occasion: Occasion, job: Job) -> bool:
    return occasion.is_asked or occasion.job == job.id or not job.is_private


def _note_reading(run: Run, occasion: Occasion, job: Job) -> None:
    """Label a run that is told of a job. To any run but its own, a private job's words are another conversation's."""
    run.seen.add(job.labels)
    if job.is_private and occasion.job != job.id and _shows_words(occasion, job):
        run.seen.add(private(f"its job {job.id}"))
