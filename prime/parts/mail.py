"""Keeps the shared folders and the bus in step, both ways."""

import asyncio
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from bus.clock import until_tick
from bus.inotify import Watcher
from bus.mailbox import Mailbox, is_dropped
from bus.mirror import Mirror
from identities.errors import ZooError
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
        self._touched: set[str] = set()
        self._next_sweep = 0.0
        self._troubles: dict[str, str] = {}
        zoo.events.signal.listen(self._to_copy.ring)

    def reload(self) -> None:
        self._next_sweep = 0
        self._to_collect.ring()

    async def serve(self) -> None:
        watcher = Watcher(self._on_file)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._copy_out())
                while True:
                    await self._guarded("in", self._take_in(watcher))
                    await self._to_collect.wait(RETRY_SECONDS if self._touched else until_tick(SWEEP_SECONDS))
        finally:
            watcher.close()

    async def prune(self, before: float) -> None:
        await self._guarded("out", self._mirror.prune(self.zoo.clock.now() - KEEP_COPIES_SECONDS))

    async def _copy_out(self) -> None:
        while True:
            await self._guarded("out", self._mirror.catch_up())
            await self._to_copy.wait(2 if "out" in self._troubles else None)
            await asyncio.sleep(GATHER_SECONDS)

    async def _take_in(self, watcher: Watcher) -> None:
        if self.zoo.clock.steady() >= self._next_sweep:
            self._touched |= set(await asyncio.to_thread(self._watch_all, watcher))
            self._next_sweep = self.zoo.clock.steady() + SWEEP_SECONDS / 2
        folders, self._touched = self._touched, set()
        for folder in sorted(folders):
            if await self._mailbox.collect(folder):
                self._touched.add(folder)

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

    async def _guarded(self, direction: str, work: Awaitable[None]) -> None:
        """The bus runs on without its folders, and they catch up when they are back."""
        try:
            await work
        except ZooError as error:
            self._troubles[direction] = str(error)
            text = f"The shared folder {self.zoo.shared.root} cannot be used: {error}. Signals wait in the database."
            self.zoo.alerts.hold("shared-folder", text, fault=True)
        else:
            self._troubles.pop(direction, None)
            if not self._troubles:
                self.zoo.alerts.clear("shared-folder")
