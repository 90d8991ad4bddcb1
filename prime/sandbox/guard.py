"""Holds a running sandbox to its limits of memory, tasks and disk, and says which one it has met."""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bridges.host.sandboxes import Program
from prime.sandbox.bounds import Bound, Breach
from prime.sandbox.keeper import Keeper

LOOK_SECONDS = 0.1
FILLED = "half of the free space on its disk went while it ran, so it was killed"


@dataclass(eq=False)
class Guard:
    program: Program
    bound: Bound
    keeper: Keeper
    is_shared: bool  # Whether several programs run in it. The others outlive one that takes too much memory.
    _news: list[str] = field(default_factory=list)

    async def watch(self, *, disks: bool) -> None:
        written = [mount.source for mount in self.program.mounts if mount.writable and disks]
        try:
            await asyncio.gather(self.bound.watch(self.keeper.pid, self._breached), self._watch_disks(written))
        except OSError as error:
            self.end(f"its limits could not be watched, so it was killed: {error}")

    def news(self) -> list[str]:
        """Give a sentence for each limit that was met since the last call."""
        with suppress(OSError):  # The cgroup has gone with the sandbox.
            if self.bound.count_kills():
                self._breached(Breach.MEMORY)
        news, self._news = list(dict.fromkeys(self._news)), []
        return news

    def _breached(self, breach: Breach) -> None:
        program = self.program
        if breach is Breach.TASKS:
            self.end(f"it had more than {program.tasks:,} processes and threads, so it was killed")
            return
        victim = "its largest process" if self.is_shared else "it"
        fix = program.memory_setting and f"; the operator can raise {program.memory_setting}"
        why = f"it needed more than {program.memory_mb:,} MiB of memory, so {victim} was killed{fix}"
        if not self.is_shared:
            self.end(why)
        elif why not in self._news:
            self._news.append(why)

    def end(self, why: str) -> None:
        self._news.append(why)
        self.keeper.signal(signal.SIGTERM)

    async def _watch_disks(self, folders: Sequence[Path]) -> None:
        """End the sandbox once half of the room on one of these disks has gone. The kernel bounds only each file."""
        at_first: list[int] = []
        while folders:
            with suppress(OSError):  # A folder has gone, which the program finds out by itself.
                now = await asyncio.to_thread(_room, folders)
                at_first = at_first or now
                if any(left < before / 2 for left, before in zip(now, at_first, strict=True)):
                    self.end(FILLED)
                    return
            await asyncio.sleep(LOOK_SECONDS)


def _room(folders: Sequence[Path]) -> list[int]:
    return [free for disk in map(os.statvfs, folders) for free in (disk.f_bavail, disk.f_favail)]
