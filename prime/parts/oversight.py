"""Watches what the fleet's own loop cannot see: supervisord, stray processes, and growth."""

import asyncio
import itertools
from typing import TYPE_CHECKING

from bus.clock import until_tick
from identities.folder import Folder
from prime import run_alerts
from prime.ageing import Ageing
from prime.part import Part
from prime.parts.fleet import Fleet
from prime.supervision.watchdog import PULSE_FILE
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

PRUNE_SECONDS = 3600
FIRST_PRUNE_SECONDS = 60
MOST_SIGNALS = 1_000_000
MOST_SIGNAL_BYTES = 512 << 20  # Of their data, which the signed form repeats.
PRUNED_AT_ONCE = 200
SUPERVISOR_PATIENCE = 10


class Oversight(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._asked_at: float | None = None
        self._ageing = Ageing(zoo.db, zoo.clock.now())
        self._bell, self._grown = Bell(), Bell()
        self._signal_numbers = itertools.count(1)
        zoo.events.signal.listen(self._watch_growth)

    def reload(self) -> None:
        self._bell.ring()  # A shorter heartbeat holds at once.
        patience = f"{self.zoo.settings.oversight.watchdog_seconds:g}\n"
        Folder(self.zoo.home.run, 0o600).write(PULSE_FILE, patience.encode(), sync=False)
        run_alerts.clear_moot(self.zoo.alerts, self.zoo.settings)

    async def serve(self) -> None:
        pulse = self.zoo.home.run / PULSE_FILE
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._compare_processes())
            tasks.create_task(self._keep_pruning())
            tasks.create_task(self._keep_trimming())
            while True:
                pulse.touch()
                self.zoo.alerts.lapse()
                now = self.zoo.clock.steady()  # The clock must be read each second.
                if self._asked_at is not None and now - self._asked_at > SUPERVISOR_PATIENCE:
                    text = "supervisord does not answer, so no soul can be started. Run `zoo down`, then `zoo up`."
                    self.zoo.alerts.hold("supervisord", text, fault=True)
                await asyncio.sleep(until_tick())

    async def prune(self, before: float) -> None:
        zoo = self.zoo
        await self._prune_signals(before)
        while zoo.runs.prune(before, PRUNED_AT_ONCE):
            await asyncio.sleep(0)
        for store in (zoo.alerts, zoo.approvals):
            store.prune(before)

    async def prune_all(self) -> None:
        before = self.zoo.clock.now() - self.zoo.settings.oversight.keep_days * 86400
        for part in self.zoo.parts:
            await part.prune(before)

    async def _keep_pruning(self) -> None:
        await asyncio.sleep(FIRST_PRUNE_SECONDS)
        while True:
            if self._ageing.believes(self.zoo.clock.now()):
                await self.prune_all()
            await asyncio.sleep(PRUNE_SECONDS)

    async def _keep_trimming(self) -> None:
        """A flood of signals could fill the disk long before the next round of pruning."""
        while await self._grown.wait():
            await self._prune_signals(before=0)

    def _watch_growth(self, _: object) -> None:
        if next(self._signal_numbers) % PRUNED_AT_ONCE == 0:
            self._grown.ring()

    async def _prune_signals(self, before: float) -> None:
        while self.zoo.signals.prune(before, MOST_SIGNALS, PRUNED_AT_ONCE, MOST_SIGNAL_BYTES):
            await asyncio.sleep(0)

    async def _compare_processes(self) -> None:
        """A process that supervisord runs and Prime does not know, seen twice in a row, is ended."""
        members, suspects = self.zoo.part(Fleet).members, set[tuple[str, int]]()
        while True:
            await self._bell.wait(until_tick(min(self.zoo.settings.oversight.heartbeat_seconds, 10)))
            self._asked_at = self.zoo.clock.steady()
            running = await self.zoo.supervisord.running()
            self._asked_at = None
            self.zoo.alerts.clear("supervisord")
            strays = {(name, pid) for name, pid in running.items() if name in members and not members[name].has_process}
            for name, pid in strays & suspects:
                text = f"{name} was running as pid {pid} though Prime had not started it, and was ended."
                self.zoo.alerts.hold(f"divergence:{name}", text, soul=name, seconds=600)
                await self.zoo.supervisord.kill(name)
            suspects = strays
