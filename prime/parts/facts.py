"""Supplies the `fleet` capability."""

import asyncio
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from prime.part import Part
from prime.parts.fleet import Fleet
from prime.parts.status import Status

PINGS_AT_ONCE = 4


class Facts(Part):
    def supplies(self) -> Mapping[str, object]:
        return {"facts": self}

    def fleet_status(self) -> dict[str, Any]:
        status = self.zoo.part(Status).snapshot()
        souls = [{key: value for key, value in soul.items() if key not in ("pid", "npub")} for soul in status["souls"]]
        return {key: status[key] for key in ("healthy", "sandbox", "alerts")} | {"souls": souls}

    async def roll_call(self, caller: str) -> dict[str, str]:
        fleet, room = self.zoo.part(Fleet), asyncio.Semaphore(PINGS_AT_ONCE)

        async def ask(name: str) -> str:
            async with room:
                return fleet.hold_on(name) or ("present" if await fleet.ping(name) else "silent")

        names = [name for name in self.zoo.settings.fleet if name != caller]
        return dict(zip(names, await asyncio.gather(*map(ask, names)), strict=True))

    async def host_facts(self) -> dict[str, Any]:
        return await asyncio.to_thread(self._host)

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
        return {"present": False}
    mount = next(place for place in (path.resolve(), *path.resolve().parents) if place.is_mount())
    facts = {"writable": os.access(path, os.W_OK), "own_mount": mount != Path("/")}
    return facts | {"present": True, "total": usage.total, "free": usage.free}
