"""Watches what the fleet's own loop cannot see: supervisord, stray processes, and growth."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from bridges.authority.approvals import Approvals
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.paths import Home
from bridges.host.service import Service
from bus.log import SignalLog
from prime.history.retention import PruningClock
from prime.history.runs import Runs
from prime.runs import alerts as run_alerts
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from prime.supervision.rpc import Supervisord
from prime.supervision.watchdog import PULSE_FILE
from zoolib import heap
from zoolib.aio import Bell
from zoolib.clock import Clock, until_tick
from zoolib.database import Database
from zoolib.folder import Folder

PRUNE_SECONDS = 3600
HEAP_SECONDS = 10
FIRST_PRUNE_SECONDS = 60
MOST_SIGNALS = 1_000_000
MOST_SIGNAL_BYTES = 512 << 20  # Of their data, which the signed form repeats.
PRUNED_AT_ONCE = 200
SUPERVISOR_PATIENCE = 10


@dataclass(eq=False)
class Upkeep(Service):
    settings: Config[Settings]
    home: Home
    db: Database
    clock: Clock
    events: Events
    alerts: Alerts
    signals: SignalLog
    runs: Runs
    approvals: Approvals
    supervisord: Supervisord
    fleet: Fleet
    services: Sequence[Service]

    def __post_init__(self) -> None:
        self._asked_at: float | None = None
        self._pruning_clock = PruningClock(self.db, self.clock.now())
        self._bell, self._grown = Bell(), Bell()
        self._signal_numbers = itertools.count(1)
        self.events.signal.listen(self._watch_growth)

    def configure(self) -> None:
        self._bell.ring()  # A shorter heartbeat holds at once.
        patience = f"{self.settings().oversight.watchdog_seconds:g}\n"
        Folder(self.home.run, 0o600).write(PULSE_FILE, patience.encode(), sync=False)
        run_alerts.clear_moot(self.alerts, self.settings())

    async def serve(self) -> None:
        pulse = self.home.run / PULSE_FILE
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._compare_processes())
            tasks.create_task(self._keep_pruning())
            tasks.create_task(self._keep_trimming())
            for second in itertools.count(1):
                pulse.touch()
                if second % HEAP_SECONDS == 0:
                    heap.trim()
                self.alerts.lapse()
                now = self.clock.steady()  # The clock must be read each second.
                if self._asked_at is not None and now - self._asked_at > SUPERVISOR_PATIENCE:
                    text = "supervisord does not answer, so no soul can be started. Run `zoo down`, then `zoo up`."
                    self.alerts.hold("supervisord", text, fault=True)
                await asyncio.sleep(until_tick())

    async def prune(self, before: float) -> None:
        await self._prune_signals(before)
        while self.runs.prune(before, PRUNED_AT_ONCE):
            await asyncio.sleep(0)
        for store in (self.alerts, self.approvals):
            store.prune(before)

    async def prune_all(self) -> None:
        before = self.clock.now() - self.settings().oversight.keep_days * 86400
        for service in self.services:
            await service.prune(before)

    async def _keep_pruning(self) -> None:
        await asyncio.sleep(FIRST_PRUNE_SECONDS)
        while True:
            if self._pruning_clock.believes(self.clock.now()):
                await self.prune_all()
            await asyncio.sleep(PRUNE_SECONDS)

    async def _keep_trimming(self) -> None:
        """Prune surplus signals as they come, since a flood could fill the disk long before the hourly pruning."""
        while await self._grown.wait():
            await self._prune_signals(before=0)

    def _watch_growth(self, _: object) -> None:
        if next(self._signal_numbers) % PRUNED_AT_ONCE == 0:
            self._grown.ring()

    async def _prune_signals(self, before: float) -> None:
        while self.signals.prune(before, MOST_SIGNALS, PRUNED_AT_ONCE, MOST_SIGNAL_BYTES):
            await asyncio.sleep(0)

    async def _compare_processes(self) -> None:
        """End each process that supervisord runs and Prime does not know, once it is seen twice in a row."""
        members, suspects = self.fleet.members, set[tuple[str, int]]()
        while True:
            await self._bell.wait(until_tick(min(self.settings().oversight.heartbeat_seconds, 10)))
            self._asked_at = self.clock.steady()
            running = await self.supervisord.running()
            self._asked_at = None
            self.alerts.clear("supervisord")
            strays = {(name, pid) for name, pid in running.items() if name in members and not members[name].has_process}
            for name, pid in strays & suspects:
                text = f"{name} was running as pid {pid} though Prime had not started it, and was ended."
                self.alerts.hold(f"divergence:{name}", text, soul=name, seconds=600)
                await self.supervisord.kill(name)
            suspects = strays
