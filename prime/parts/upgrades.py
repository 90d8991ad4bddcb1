"""Alerts when the code is upgraded under the running Zoo."""

import asyncio
from typing import TYPE_CHECKING

from bus.clock import until_tick
from prime import installed
from prime.part import Part

if TYPE_CHECKING:
    from prime.zoo import Zoo

LOOK_SECONDS = 60


class Upgrades(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.is_stale = False

    async def serve(self) -> None:
        while True:
            await self.look()
            await asyncio.sleep(until_tick(LOOK_SECONDS))

    async def look(self) -> bool:
        """Return whether the code has changed since the start, and raise or clear the alert."""
        self.is_stale = await asyncio.to_thread(installed.has_changed, self.zoo.home)
        if self.is_stale:
            self.zoo.alerts.hold("upgraded", installed.CHANGED, fault=True)
        else:
            self.zoo.alerts.clear("upgraded")
        return self.is_stale
