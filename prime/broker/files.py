"""Keeps the shared folders and the bus in step, both ways."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.paths import Roots
from bridges.host.service import Service
from bus.files.inotify import Watcher
from bus.files.mailbox import Mailbox, is_dropped
from bus.files.mirror import Mirror
from bus.log import SignalLog
from prime.broker.router import Router
from prime.home.claims import Claim
from prime.home.setup import make_shared_folders
from prime.settings.schema import Settings
from zoolib.aio import Bell
from zoolib.clock import Clock, until_tick
from zoolib.database import Database
from zoolib.errors import ZooError
from zoolib.folder import Folder

SWEEP_SECONDS = 10  # Notifications can be lost, and some file systems give none.
RETRY_SECONDS = 0.25
GATHER_SECONDS = 0.1  # So that a burst is copied in batches.
KEEP_COPIES_SECONDS = 7 * 86400


@dataclass(eq=False)
class FileExchange(Service):
    settings: Config[Settings]
    roots: Roots
    shared: Folder
    db: Database
    clock: Clock
    events: Events
    alerts: Alerts
    signals: SignalLog
    router: Router

    def __post_init__(self) -> None:
        self._mirror = Mirror(self.db, self.signals, self.shared)
        self._mailbox = Mailbox(self.db, self.signals, self.shared, self.clock, self.router.take_dropped)
        self._to_copy, self._to_collect = Bell(), Bell()
        self._claim = Claim(self.roots, "shared_rw")
        self._touched: set[str] = set()
        self._collecting: set[str] = set()
        self._next_sweep = 0.0
        self._troubles: dict[str, str] = {}
        self.events.signal.listen(self._to_copy.ring)

    def configure(self) -> None:
        self._mirror.copies_private = self.settings().oversight.copy_private_signals
        self._to_copy.ring()
        self._next_sweep = 0
        self._to_collect.ring()

    async def serve(self) -> None:
        watcher = Watcher(self._on_file)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._copy_out())
                while True:
                    if self.clock.steady() >= self._next_sweep:
                        await self._guarded("in", partial(self._sweep, watcher))
                    for folder in sorted(self._touched - self._collecting):
                        self._collecting.add(folder)
                        tasks.create_task(self._collect(folder))
                    await self._to_collect.wait(until_tick(SWEEP_SECONDS))
        finally:
            self._collecting.clear()
            self._claim.close()
            watcher.close()

    async def prune(self, before: float) -> None:
        await self._guarded("out", partial(self._mirror.prune, self.clock.now() - KEEP_COPIES_SECONDS))

    async def _copy_out(self) -> None:
        while True:
            await self._guarded("out", self._mirror.catch_up)
            await self._to_copy.wait(2 if "out" in self._troubles else None)
            await asyncio.sleep(GATHER_SECONDS)

    async def _sweep(self, watcher: Watcher) -> None:
        filled = await asyncio.to_thread(self._watch_all, watcher)
        self._touched.update(filled)
        self._next_sweep = self.clock.steady() + SWEEP_SECONDS / 2
        for folder in self._troubles.keys() - {"in", "out", *filled}:
            del self._troubles[folder]

    async def _collect(self, folder: str) -> None:
        """Take in one folder's files. Each folder has a task of its own, so a flooded one holds up no other."""

        async def take() -> None:
            if await self._mailbox.collect(folder):
                self._touched.add(folder)
                await asyncio.sleep(RETRY_SECONDS)

        while folder in self._touched:
            self._touched.remove(folder)
            await self._guarded(folder, take)
        self._collecting.remove(folder)

    def _watch_all(self, watcher: Watcher) -> list[str]:
        """Watch every folder that takes dropped files, and name those in which something lies."""
        make_shared_folders(self.roots, self.settings())
        folders = ["signals", *(entry.path for entry in self.shared.entries("inbox") if entry.is_dir)]
        for folder in folders:
            watcher.watch(self.shared.root / folder, folder)
        return [folder for folder in folders if any(map(is_dropped, self.shared.names(folder)))]

    def _on_file(self, folder: str, name: str) -> None:
        if is_dropped(name):
            self._touched.add(folder)
            self._to_collect.ring()

    async def _guarded(self, job: str, work: Callable[[], Awaitable[None]]) -> None:
        """Do a job, and turn its failure into an alert.

        The bus runs on without its folders, and they catch up when they are back.
        """
        try:
            self._claim.take()
            await work()
        except ZooError as error:
            self._troubles[job] = str(error)
            text = f"The shared folder {self.shared.root} cannot be used: {error}. Signals wait in the database."
            self.alerts.hold("shared-folder", text, fault=True)
        else:
            self._troubles.pop(job, None)
            if not self._troubles:
                self.alerts.clear("shared-folder")
