"""Supplies the `fleet` capability."""

import asyncio
import os
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from bridges.declare import Run
from bridges.host.api import Config
from bridges.host.paths import Roots
from bridges.host.service import Service
from bus.log import SignalLog
from identities.secrets import Mask
from prime.authority.audit import AuditService
from prime.authority.grants import GrantService
from prime.broker.privacy import Privacy
from prime.history import figures
from prime.history.figures import DAY
from prime.home import exposure
from prime.oversight.status import StatusService
from prime.sandbox import landlock
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from prime.supervision.mode import Mode
from zoolib.clock import Clock
from zoolib.database import Database

T = TypeVar("T")
PINGS_AT_ONCE = 4


@dataclass(eq=False)
class FleetReports(Service):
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

    @property
    def _privacy(self) -> Privacy:
        """Souls write what they learn here into the wiki."""
        return self.privacy

    def fleet_status(self) -> dict[str, Any]:
        status = self._privacy.status(self.status_service.snapshot())
        souls = [
            {key: value for key, value in soul.items() if key not in ("pid", "npub")}
            | self.settings().souls[soul["name"]].model_dump(include={"about", "aliases"})
            for soul in status["souls"]
        ]
        shown = ("healthy", "sandbox", "alerts", "tokens_today", "daily_tokens")
        return {key: value for key, value in status.items() if key in shown} | {"souls": souls}

    async def roll_call(self, caller: str) -> dict[str, str]:
        room = asyncio.Semaphore(PINGS_AT_ONCE)

        async def ask(name: str) -> str:
            async with room:
                return self.fleet.hold_on(name) or ("present" if await self.fleet.ping(name) else "silent")

        names = [name for name in self.settings().fleet if name != caller]
        return dict(zip(names, await asyncio.gather(*map(ask, names)), strict=True))

    async def host_facts(self) -> dict[str, Any]:
        return await asyncio.to_thread(self._host)

    async def activity(self, days: float, until: float | None) -> dict[str, Any]:
        return self._privacy.activity(await self._read(figures.activity, *self._span(days, until)))

    async def day_by_day(self, days: int) -> list[dict[str, Any]]:
        return list(map(self._privacy.activity, await self._read(figures.day_by_day, self.clock.now(), days)))

    async def traffic(self, days: float, until: float | None) -> list[dict[str, Any]]:
        return await self._read(figures.traffic, *self._span(days, until))

    async def mail(self, after_letter: int) -> dict[str, Any]:
        mail = await self._read(figures.mail, self.clock.now(), after_letter)
        return mail | {"dead": self._privacy.dead_letters(mail["dead"])}

    def thread_of(self, run: Run) -> list[dict[str, Any]]:
        signals = self.signals.search(thread=run.thread).values()
        return [
            {"id": s.id, "signal": s.type, "from": s.principal, "to": s.to, "data": s.data}
            for s in signals
            if run.soul in (s.principal, s.to)
        ]

    async def authority(self) -> list[dict[str, Any]]:
        holders = await self.grant_service.caps()
        return [{key: holder[key] for key in ("soul", "caps", "approve", "reach")} for holder in holders]

    async def security(self) -> dict[str, Any]:
        use = await self._read(figures.use_of_grants, self.clock.now() - self.settings().oversight.keep_days * DAY)
        return {
            "open_files": await asyncio.to_thread(exposure.open_to_others, self.roots),
            "secrets": await asyncio.to_thread(exposure.shared_secrets, self.roots, self.mask),
            "use": use | {"denials": self._privacy.of_runs(use["denials"], "detail")},
            "audit": await self.audit_service.verify_audit(),
            "sandbox": {"enforced": self.mode.sandboxed, "landlock": landlock.abi(), "root": os.geteuid() == 0},
        }

    def _span(self, days: float, until: float | None) -> tuple[float, float]:
        end = self.clock.now() if until is None else until
        return end - days * DAY, end

    async def _read(self, query: Callable[..., T], *arguments: float) -> T:
        """A month of history takes too long for the event loop, so it is read on a connection of its own."""

        def read() -> T:
            with closing(Database(self.roots.database, readonly=True)) as db:
                return query(db, *arguments)

        return await asyncio.to_thread(read)

    def _host(self) -> dict[str, Any]:
        memory = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
        return {
            "memory": {"total": int(memory["MemTotal:"]) << 10, "free": int(memory["MemAvailable:"]) << 10},
            "load": os.getloadavg()[1] / (os.cpu_count() or 1),
            "folders": {name: _folder(path) for name, path in vars(self.roots).items()},
        }


def _folder(path: Path) -> dict[str, Any]:
    try:
        usage = shutil.disk_usage(path)
    except OSError:
        return {"path": str(path), "present": False}
    mount = next(place for place in (path.resolve(), *path.resolve().parents) if place.is_mount())
    facts = {"writable": os.access(path, os.W_OK), "own_mount": mount != Path("/")}
    return facts | {"path": str(path), "present": True, "total": usage.total, "free": usage.free}
