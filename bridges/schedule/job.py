"""One job, and what becomes of the one-off jobs of zoo.toml when that file changes. No I/O and no clock."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Protocol

from bridges.host.delivery import INBOX, ReplyTo
from bridges.host.schedule import AT, Schedule
from bridges.schedule.api import JobState, ShownJob
from bus.labels import NONE, Labels
from zoolib.errors import UsageError
from zoolib.text import one_line

NOWHERE = "none"


class WrittenJob(Protocol):
    """A job as zoo.toml has it."""

    @property
    def schedule(self) -> str: ...
    @property
    def at(self) -> str: ...
    @property
    def prompt(self) -> str: ...
    @property
    def deliver(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def enabled(self) -> bool: ...
    @property
    def skills(self) -> Sequence[str]: ...
    @property
    def script(self) -> str: ...
    @property
    def workdir(self) -> str: ...
    @property
    def needs(self) -> Sequence[str]: ...
    @property
    def hosts(self) -> Sequence[str]: ...


@dataclass(frozen=True)
class Job:
    soul: str
    key: str  # For a job of zoo.toml, a digest of what is written there.
    schedule: str
    prompt: str
    place: ReplyTo | None  # Where its results go.
    name: str = ""
    origin: str = ""  # Whose request led a soul to set it, else that soul. Empty for a job of zoo.toml.
    is_private: bool = False  # Whether it was set in a private conversation.
    state: JobState = "active"
    runs_left: int | None = None
    labels: Labels = field(
        default=NONE, compare=False
    )  # Of the conversations that worded it. Its runs start with them.
    given: WrittenJob | None = field(default=None, compare=False)  # For a job of zoo.toml. It is not stored.

    @classmethod
    def written(cls, soul: str, job: WrittenJob) -> "Job":
        schedule, elsewhere = job.schedule or AT + job.at, "" if job.deliver == INBOX else f"\n{job.deliver}"
        means = "".join(f"\0{part}" for part in (job.script, job.workdir, *job.skills) if part)
        key = hashlib.sha256(f"{schedule}\n{job.prompt}{elsewhere}{means}".encode()).hexdigest()[:12]
        place = None if job.deliver == NOWHERE else ReplyTo(job.deliver)
        return cls(soul, key, schedule, job.text, place, job.name, given=job)

    @property
    def id(self) -> str:
        return hashlib.sha256(f"{self.soul} {self.key}".encode()).hexdigest()[:8]

    @property
    def times(self) -> Schedule:
        return Schedule.of_job(self.schedule)

    @property
    def title(self) -> str:
        return one_line(self.name or self.prompt, 60) or "job"

    @property
    def is_off(self) -> bool:
        return self.given is not None and not self.given.enabled

    @property
    def is_script_only(self) -> bool:
        return self.given is not None and not (self.given.prompt or self.given.skills)

    def after_run(self) -> "Job":
        """Give the job as it is once one of its times has come."""
        left = self.runs_left and self.runs_left - 1
        return replace(self, runs_left=left, state="done" if self.times.at or left == 0 else self.state)

    def shown(self, next: float | None, lacks: Sequence[str] = ()) -> ShownJob:
        state = "paused" if self.is_off and self.state == "active" else self.state
        lacks = lacks if state == "active" else ()
        return {
            "id": self.id,
            "soul": self.soul,
            "by": "soul" if self.origin else "operator",
            "name": self.name,
            "schedule": self.schedule,
            "prompt": self.prompt,
            "deliver": self.place.channel if self.place else NOWHERE,
            "state": "waiting" if lacks else state,
            "lacks": list(lacks),
            "next": next if state == "active" and not lacks else None,
            "runs_left": self.runs_left,
        }


def with_states(written: Sequence[Job], stored: Sequence[Job], zone: tzinfo, earliest: float) -> list[Job]:
    """Give each one-off job of zoo.toml its state.

    One that has been edited or moved to another soul has the state of the job that it replaces. A new one is `missed`
    if its time lies before `earliest`: that is a slip of the pen, or an old file in a new home.
    """
    known, kept = {job.id: job for job in stored}, {job.id for job in written}
    replaced = [job for job in stored if job.id not in kept]

    def state_of(job: Job) -> JobState:
        if job.id in known:
            return known[job.id].state
        for old in replaced:
            if old.schedule == job.schedule and (old.soul == job.soul or old.key == job.key):
                replaced.remove(old)
                return old.state
        return "missed" if job.times.moment(zone) < earliest else "active"

    return [replace(job, state=state_of(job)) if job.times.at else job for job in written]


def job_named(jobs: Sequence[ShownJob], start: str) -> ShownJob:
    """Find the one job whose id starts like this. Of twins in zoo.toml, which share an id, it is the last."""
    found = {job["id"]: job for job in jobs if start.strip() and job["id"].startswith(start.strip().lower())}
    if len(found) != 1:
        fault = "several jobs have an id that starts with" if found else "there is no job"
        raise UsageError(f"{fault} {start[:40]!r}; `zoo jobs` lists them")
    return found.popitem()[1]
