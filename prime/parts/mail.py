"""Keeps the shared folders and the bus in step, both ways."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from bus.clock import until_tick
from bus.inotify import Watcher
from bus.mailbox import Mailbox, is_dropped
from bus.mirror import Mirror
from identities.errors import ZooError
from prime.claims import Claim
from prime.part import Part
from prime.parts.post import Post
from prime.setup import make_shared_folders
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

SWEEP_SECONDS = 10  # Notifications can be lost, and some file systems give none.
RETRY_SECONDS = 0.25
GATHER_SECONDS = 0.1  # So that a burst is copied in batches.
KEEP_COPIES_SECONDS = 7 * 86400


class Mail(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._mirror = Mirror(zoo.db, zoo.signals, zoo.shared)
        self._mailbox = Mailbox(zoo.db, zoo.signals, zoo.shared, zoo.clock, lambda s: zoo.part(Post).take_dropped(s))
        self._to_copy, self._to_collect = Bell(), Bell()
        self._claim = Claim(zoo.roots, "shared_rw")
        self._touched: set[str] = set()
        self._collecting: set[str] = set()
        self._next_sweep = 0.0
        self._troubles: dict[str, str] = {}
        zoo.events.signal.listen(self._to_copy.ring)

    def reload(self) -> None:
        self._mirror.copies_private = self.zoo.settings.oversight.copy_private_signals
        self._to_copy.ring()
        self._next_sweep = 0
        self._to_collect.ring()

    async def serve(self) -> None:
        watcher = Watcher(self._on_file)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._copy_out())
                while True:
                    if self.zoo.clock.steady() >= self._next_sweep:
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
        await self._guarded("out", partial(self._mirror.prune, self.zoo.clock.now() - KEEP_COPIES_SECONDS))

    async def _copy_out(self) -> None:
        while True:
            await self._guarded("out", self._mirror.catch_up)
            await self._to_copy.wait(2 if "out" in self._troubles else None)
            await asyncio.sleep(GATHER_SECONDS)

    async def _sweep(self, watcher: Watcher) -> None:
        filled = await asyncio.to_thread(self._watch_all, watcher)
        self._touched.update(filled)
        self._next_sweep = self.zoo.clock.steady() + SWEEP_SECONDS / 2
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
        """Returns the folders in which something lies."""
        shared = self.zoo.shared
        make_shared_folders(self.zoo.roots, self.zoo.settings)
        folders = ["signals", *(entry.path for entry in shared.entries("inbox") if entry.is_dir)]
        for folder in folders:
            watcher.watch(shared.root / folder, folder)
        return [folder for folder in folders if any(map(is_dropped, shared.names(folder)))]

    def _on_file(self, folder: str, name: str) -> None:
        if is_dropped(name):
            self._touched.add(folder)
            self._to_collect.ring()

    async def _guarded(self, job: str, work: Callable[[], Awaitable[None]]) -> None:
        """The bus runs on without its folders, and they catch up when they are back."""
        try:
            self._claim.take()
            await work()
        except ZooError as error:
            self._troubles[job] = str(error)
            text = f"The shared folder {self.zoo.shared.root} cannot be used: {error}. Signals wait in the database."
            self.zoo.alerts.hold("shared-folder", text, fault=True)
        else:
            self._troubles.pop(job, None)
            if not self._troubles:
                self.zoo.alerts.clear("shared-folder")
