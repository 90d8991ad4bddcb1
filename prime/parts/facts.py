"""Supplies the `fleet` capability."""

import asyncio
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from bridges.declare import Run
from bus.database import Database
from prime import exposure, history
from prime.history import DAY
from prime.part import Part
from prime.parts.auditing import Auditing
from prime.parts.authority import Authority
from prime.parts.fleet import Fleet
from prime.parts.privacy import Privacy
from prime.parts.status import Status
from prime.sandbox import landlock

T = TypeVar("T")
PINGS_AT_ONCE = 4


class Facts(Part):
    def supplies(self) -> Mapping[str, object]:
        return {"facts": self}

    @property
    def _privacy(self) -> Privacy:
        """Souls write what they learn here into the wiki."""
        return self.zoo.part(Privacy)

    def fleet_status(self) -> dict[str, Any]:
        status = self._privacy.status(self.zoo.part(Status).snapshot())
        souls = [{key: value for key, value in soul.items() if key not in ("pid", "npub")} for soul in status["souls"]]
        for soul in souls:
            soul.update(self.zoo.settings.souls[soul["name"]].model_dump(include={"about", "aliases"}))
        return {key: status[key] for key in ("healthy", "sandbox", "alerts", "tokens_today", "daily_tokens")} | {
            "souls": souls
        }

    async def roll_call(self, caller: str) -> dict[str, str]:
        fleet, room = self.zoo.part(Fleet), asyncio.Semaphore(PINGS_AT_ONCE)

        async def ask(name: str) -> str:
            async with room:
                return fleet.hold_on(name) or ("present" if await fleet.ping(name) else "silent")

        names = [name for name in self.zoo.settings.fleet if name != caller]
        return dict(zip(names, await asyncio.gather(*map(ask, names)), strict=True))

    async def host_facts(self) -> dict[str, Any]:
        return await asyncio.to_thread(self._host)

    async def activity(self, days: float, until: float | None) -> dict[str, Any]:
        return self._privacy.activity(await self._read(history.activity, *self._span(days, until)))

    async def day_by_day(self, days: int) -> list[dict[str, Any]]:
        return list(map(self._privacy.activity, await self._read(history.day_by_day, self.zoo.clock.now(), days)))

    async def traffic(self, days: float, until: float | None) -> list[dict[str, Any]]:
        return await self._read(history.traffic, *self._span(days, until))

    async def mail(self, after_letter: int) -> dict[str, Any]:
        mail = await self._read(history.mail, self.zoo.clock.now(), after_letter)
        return mail | {"dead": self._privacy.dead_letters(mail["dead"])}

    def thread_of(self, run: Run) -> list[dict[str, Any]]:
        signals = self.zoo.signals.search(thread=run.thread).values()
        return [
            {"id": s.id, "signal": s.type, "from": s.principal, "to": s.to, "data": s.data}
            for s in signals
            if run.soul in (s.principal, s.to)
        ]

    async def authority(self) -> list[dict[str, Any]]:
        holders = await self.zoo.part(Authority).caps()
        return [{key: holder[key] for key in ("soul", "caps", "approve", "reach")} for holder in holders]

    async def security(self) -> dict[str, Any]:
        zoo = self.zoo
        use = await self._read(history.use_of_grants, zoo.clock.now() - zoo.settings.oversight.keep_days * DAY)
        return {
            "open_files": await asyncio.to_thread(exposure.open_to_others, zoo.roots),
            "secrets": await asyncio.to_thread(exposure.shared_secrets, zoo.roots, zoo.mask),
            "use": use | {"denials": self._privacy.of_runs(use["denials"], "detail")},
            "audit": await zoo.part(Auditing).verify_audit(),
            "sandbox": {"enforced": zoo.mode.sandboxed, "landlock": landlock.abi(), "root": os.geteuid() == 0},
        }

    def _span(self, days: float, until: float | None) -> tuple[float, float]:
        end = self.zoo.clock.now() if until is None else until
        return end - days * DAY, end

    async def _read(self, query: Callable[..., T], *arguments: float) -> T:
        """A month of history takes too long for the event loop, so it is read on a connection of its own."""

        def read() -> T:
            with closing(Database(self.zoo.roots.database, readonly=True)) as db:
                return query(db, *arguments)

        return await asyncio.to_thread(read)

    def _host(self) -> dict[str, Any]:
        memory = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
        return {
            "memory": {"total": int(memory["MemTotal:"]) << 10, "free": int(memory["MemAvailable:"]) << 10},
            "load": os.getloadavg()[1] / (os.cpu_count() or 1),
            "folders": {name: _folder(path) for name, path in vars(self.zoo.roots).items()},
        }


def _folder(path: Path) -> dict[str, Any]:
    try:
        usage = shutil.disk_usage(path)
    except OSError:
        return {"path": str(path), "present": False}
    mount = next(place for place in (path.resolve(), *path.resolve().parents) if place.is_mount())
    facts = {"writable": os.access(path, os.W_OK), "own_mount": mount != Path("/")}
    return facts | {"path": str(path), "present": True, "total": usage.total, "free": usage.free}
