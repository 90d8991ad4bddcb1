"""Supplies the `fleet` capability. Souls write what they learn here into the wiki, so nothing private is in it."""

import asyncio
import os
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from bridges.fleet.api import (
    Activity,
    DirectoryEntry,
    FleetStatus,
    FolderFacts,
    Holder,
    HostFacts,
    Mail,
    MemoryFacts,
    Routine,
    Security,
    SoulOverview,
    ThreadSignal,
    Traffic,
)
from bridges.fleet.capability import Facts
from bridges.host.api import Config
from bridges.host.paths import Roots
from bridges.host.status import SoulCondition, SoulStatus
from bridges.run import Run
from bridges.schedule.store import JobStore
from bus.labels import joined
from bus.log import SignalLog
from identities.secrets import Mask
from prime.authority.audit import AuditService
from prime.authority.grants import GrantService
from prime.broker.privacy import Privacy
from prime.history import figures, routines
from prime.history.figures import DAY
from prime.home import exposure, machine
from prime.oversight.status import StatusService
from prime.runs.labelling import Labelling
from prime.sandbox import landlock
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from prime.supervision.mode import Mode
from zoolib.clock import Clock
from zoolib.database import Database

T = TypeVar("T")
PINGS_AT_ONCE = 4


@dataclass(eq=False)
class FleetReports(Facts):
    settings: Config[Settings]
    roots: Roots
    mode: Mode
    clock: Clock
    mask: Mask
    signals: SignalLog
    fleet: Fleet
    privacy: Privacy
    status_service: StatusService
    grant_service: GrantService
    audit_service: AuditService
    labelling: Labelling
    jobs: JobStore

    def fleet_status(self) -> FleetStatus:
        status = self.privacy.status(self.status_service.snapshot())
        return {
            "healthy": status["healthy"],
            "sandbox": status["sandbox"],
            "alerts": status["alerts"],
            "tokens_today": status["tokens_today"],
            "daily_tokens": status["daily_tokens"],
            "daily_cost": status["daily_cost"],
            "souls": [self._overview(soul) for soul in status["souls"]],
        }

    def directory(self) -> list[DirectoryEntry]:
        status, souls = self.status_service.snapshot(), self.settings().souls
        faulty = {alert["soul"] for alert in status["alerts"] if alert["fault"]}
        return [
            {
                "name": soul["name"],
                "role": soul["role"],
                "about": souls[soul["name"]].about,
                "aliases": list(souls[soul["name"]].aliases),
                "state": soul["state"],
                "queued": soul["queued"],
                "has_fault": soul["name"] in faulty,
            }
            for soul in status["souls"]
        ]

    async def roll_call(self, caller: str) -> dict[str, str]:
        room = asyncio.Semaphore(PINGS_AT_ONCE)

        async def ask(name: str) -> str:
            async with room:
                return self.fleet.hold_on(name) or ("present" if await self.fleet.ping(name) else "silent")

        names = [name for name in self.settings().fleet if name != caller]
        return dict(zip(names, await asyncio.gather(*map(ask, names)), strict=True))

    async def host_facts(self) -> HostFacts:
        return await asyncio.to_thread(self._host)

    async def activity(self, days: float, until: float | None) -> Activity:
        return self.privacy.activity(await self._read(figures.activity, *self._span(days, until)))

    async def day_by_day(self, days: int) -> list[Activity]:
        return list(map(self.privacy.activity, await self._read(figures.day_by_day, self.clock.now(), days)))

    async def routines(self, days: int) -> list[Routine]:
        settings, now = self.settings(), self.clock.now()
        jobs = self.jobs.written(settings, now) + self.jobs.own()
        return await self._read(routines.sum_up, settings, jobs, now - days * DAY)

    async def traffic(self, days: float, until: float | None) -> list[Traffic]:
        return await self._read(figures.traffic, *self._span(days, until))

    async def mail(self, after_letter: int) -> Mail:
        mail = await self._read(figures.mail, self.clock.now(), after_letter)
        return mail | {"dead": self.privacy.dead_letters(mail["dead"])}

    def thread_of(self, run: Run) -> list[ThreadSignal]:
        signals = [
            s
            for s in self.signals.search(thread=run.thread).values()
            if run.soul in (s.principal, s.to) and (s.id == run.serves or s.serves in ("", run.serves))
        ]
        run.seen.add(joined(self.labelling.of_signal(run.soul, signal) for signal in signals))
        return [
            {
                "id": s.id,
                "signal": s.type,
                "from": s.principal,
                "to": s.to,
                "data": s.data,
                "served": s.id == run.serves,
            }
            for s in signals
        ]

    async def authority(self) -> list[Holder]:
        holders = await self.grant_service.caps()
        roles = {name: soul.role for name, soul in self.settings().souls.items()}
        return [
            Holder(
                soul=h["soul"], role=roles.get(h["soul"], ""), caps=h["caps"], approve=h["approve"], reach=h["reach"]
            )
            for h in holders
        ]

    async def security(self) -> Security:
        use = await self._read(figures.use_of_grants, self.clock.now() - self.settings().oversight.keep_days * DAY)
        return {
            "open_files": await asyncio.to_thread(exposure.open_to_others, self.roots),
            "secrets": await asyncio.to_thread(exposure.shared_secrets, self.roots, self.mask),
            "use": use | {"denials": self.privacy.denials(use["denials"])},
            "audit": await self.audit_service.verify_audit(),
            "sandbox": {"enforced": self.mode.sandboxed, "landlock": landlock.abi(), "root": os.geteuid() == 0},
        }

    def _overview(self, soul: SoulStatus) -> SoulOverview:
        condition = cast(SoulCondition, {k: v for k, v in soul.items() if k in SoulCondition.__annotations__})
        settings = self.settings().souls[soul["name"]]
        return {**condition, "about": settings.about, "aliases": list(settings.aliases)}

    def _span(self, days: float, until: float | None) -> tuple[float, float]:
        end = self.clock.now() if until is None else until
        return end - days * DAY, end

    async def _read(self, query: Callable[..., T], *arguments: object) -> T:
        """Run a query in a thread, on a connection of its own: a month of history is too slow for the event loop."""

        def read() -> T:
            with closing(Database(self.roots.database, readonly=True)) as db:
                return query(db, *arguments)

        return await asyncio.to_thread(read)

    def _host(self) -> HostFacts:
        memory = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
        facts: MemoryFacts = {"total": int(memory["MemTotal:"]) << 10, "free": int(memory["MemAvailable:"]) << 10}
        if machine.is_ballooned():
            facts["ceiling"] = (megabytes := machine.qube_maximum()) and megabytes << 20
        return {
            "memory": facts,
            "load": os.getloadavg()[1] / (os.cpu_count() or 1),
            "folders": {name: _folder(path) for name, path in vars(self.roots).items()},
        }


def _folder(path: Path) -> FolderFacts:
    try:
        usage = shutil.disk_usage(path)
    except OSError:
        return {"path": str(path), "present": False}
    mount = next(place for place in (path.resolve(), *path.resolve().parents) if place.is_mount())
    return {
        "writable": os.access(path, os.W_OK),
        "own_mount": mount != Path("/"),
        "path": str(path),
        "present": True,
        "total": usage.total,
        "free": usage.free,
    }
