"""Alerts when the code is upgraded under the running Zoo."""

import asyncio
from dataclasses import dataclass

from bridges.host.alerts import Alerts
from bridges.host.paths import Home
from bridges.host.service import Service
from prime.home import installed
from zoolib.clock import until_tick

LOOK_SECONDS = 60


@dataclass(eq=False)
class Upgrades(Service):
    home: Home
    alerts: Alerts

    def __post_init__(self) -> None:
        self.is_stale = False

    async def serve(self) -> None:
        while True:
            await self.look()
            await asyncio.sleep(until_tick(LOOK_SECONDS))

    async def look(self) -> bool:
        """Return whether the code has changed since the start, and raise or clear the alert."""
        self.is_stale = await asyncio.to_thread(installed.has_changed, self.home)
        if self.is_stale:
            self.alerts.hold("upgraded", installed.CHANGED, fault=True)
        else:
            self.alerts.clear("upgraded")
        return self.is_stale
