"""Works out what new settings would change, for `zoo reload --dry-run`. It only reads the home."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypedDict

from bridges.authority.grant import Grant
from bridges.authority.grants import SETTINGS, copy_of_grants
from bridges.files.scope import ROOTS
from bridges.files.service import end_loans_outside
from bridges.schedule.job import Job
from prime.history.tasks import stored_holds
from prime.oversight.losses import losses
from prime.oversight.reload import all_caps, differences
from prime.settings.schema import Settings
from zoolib.database import Database


class SettingChange(TypedDict):
    key: str
    old: Any
    new: Any


class GrantChange(TypedDict):
    holder: str
    cap: str  # Or `approve`, whose entries are calls that wait, and no powers.
    change: Literal["gains", "loses"]
    scope: Any
    giver: str


class JobChange(TypedDict):
    soul: str
    change: Literal["added", "removed", "changed"]
    schedule: str
    title: str


class SoulChange(TypedDict):
    soul: str
    change: Literal["added", "started", "stopped", "restarted", "sleeps when idle"]


class Preview(TypedDict):
    settings: list[SettingChange]
    grants: list[GrantChange]
    jobs: list[JobChange]
    souls: list[SoulChange]
    dropped: list[str]


def preview(old: Settings, new: Settings, db: Database, now: float) -> Preview:
    changed = differences(old.model_dump(mode="json"), new.model_dump(mode="json"))
    with TemporaryDirectory() as folder, closing(Database(Path(folder, "grants.db"))) as scratch:
        grants = copy_of_grants(db, scratch)
        loans = [grant for grant in grants.all() if grant.giver != SETTINGS]
        grants.configure(all_caps(new))
        end_loans_outside(grants, [*ROOTS, *new.folders])
        return {
            "settings": [SettingChange(key=key, old=was, new=now_is) for key, (was, now_is) in changed.items()],
            "grants": [*_standing_grants(old, new), *(_lost(loan) for loan in loans if loan.ended)],
            "jobs": list(_jobs(old, new)),
            "souls": list(_souls(old, new, db)),
            "dropped": list(losses(old, new, db, grants, now)),
        }


def _lost(loan: Grant) -> GrantChange:
    return GrantChange(holder=loan.holder, cap=loan.cap, change="loses", scope=loan.scope, giver=loan.giver)


def _standing_grants(old: Settings, new: Settings) -> Iterator[GrantChange]:
    before, after = all_caps(old), all_caps(new)
    for holder in before | after:
        held, holds = before.get(holder, {}), after.get(holder, {})
        for cap in held | holds:
            if cap == "approve" and not (held and holds):
                continue
            if scope := _beyond(holds.get(cap), held.get(cap)):
                yield GrantChange(holder=holder, cap=cap, change="gains", scope=scope, giver=SETTINGS)
            if scope := _beyond(held.get(cap), holds.get(cap)):
                yield GrantChange(holder=holder, cap=cap, change="loses", scope=scope, giver=SETTINGS)


def _beyond(scope: Any, other: Any) -> Any:
    """Give the entries of a scope that another lacks."""
    if isinstance(scope, list) and isinstance(other, list):
        return [entry for entry in scope if entry not in other]
    if isinstance(scope, dict) and isinstance(other, dict):
        return {key: rest for key, value in scope.items() if (rest := _beyond(value, other.get(key)))}
    return None if scope == other else scope


def _jobs(old: Settings, new: Settings) -> Iterator[JobChange]:
    for name, soul in (old.fleet | new.fleet).items():
        if (name in old.fleet) != (name in new.fleet) and soul.schedule != "never":
            yield JobChange(soul=name, change=_fate(name in new.fleet), schedule=soul.schedule, title="its duty")
    before, after = _written_jobs(old), _written_jobs(new)
    for id, job in (before | after).items():
        if (id in before) != (id in after):
            yield JobChange(soul=job.soul, change=_fate(id in after), schedule=job.schedule, title=job.title)
        elif job.given != before[id].given:
            yield JobChange(soul=job.soul, change="changed", schedule=job.schedule, title=job.title)


def _written_jobs(settings: Settings) -> dict[str, Job]:
    jobs = (Job.written(name, job) for name, soul in settings.fleet.items() for job in soul.jobs)
    return {job.id: job for job in jobs if not job.is_off}


def _fate(is_in_new: bool) -> Literal["added", "removed"]:
    return "added" if is_in_new else "removed"


def _souls(old: Settings, new: Settings, db: Database) -> Iterator[SoulChange]:
    hold_on = stored_holds(db)
    for name in old.fleet | new.fleet:
        was, soul = old.fleet.get(name), new.fleet.get(name)
        if soul is None:
            yield SoulChange(soul=name, change="stopped")
        elif was is None:
            yield SoulChange(soul=name, change="started" if soul.tier == 1 and not hold_on(name) else "added")
        elif hold_on(name):
            continue
        elif (was.identity, was.memory_mb) != (soul.identity, soul.memory_mb):
            yield SoulChange(soul=name, change="restarted")
        elif (was.tier == 1) != (soul.tier == 1):
            yield SoulChange(soul=name, change="started" if soul.tier == 1 else "sleeps when idle")
