"""Bounds the real memory and the tasks of a tree of processes: by a cgroup where there is one, and else by watching.

Address space is no measure, since Node, Go and the JVM reserve far more than they use.
"""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from prime.sandbox import cgroups

SHORTEST_LOOK, LONGEST_LOOK = 0.05, 0.5  # Seconds between two looks. They come faster as the memory runs out.
FASTEST_GROWTH = 4 << 30  # Bytes that a program can take in a second.

log = logging.getLogger(__name__)


class Breach(Enum):
    MEMORY = auto()  # The largest process has been killed.
    TASKS = auto()  # The owner must end them all.


@dataclass
class Bound:
    """The limits of one tree. Its first process must join `cgroup`, if there is one, before it forks."""

    memory_mb: int
    tasks: int  # Processes and threads.
    cgroup: Path | None = None
    breaches: int = 0  # Of memory, so far.

    async def watch(self, pid: int, tell: Callable[[Breach], None]) -> None:
        """Keep the tree under `pid` within its memory, and tell of each breach. Returns after one of tasks."""
        while True:
            pause = LONGEST_LOOK
            if self.cgroup:
                is_crowded = cgroups.count(self.cgroup, "pids.events", "max") > 0
                if self.count_kills():
                    tell(Breach.MEMORY)
            else:
                use = await asyncio.to_thread(measure, pid, self.memory_mb << 20, self.tasks)
                is_crowded, room = use.tasks > self.tasks, (self.memory_mb << 20) - sum(use.memory.values())
                if room < 0:
                    self.breaches += 1
                    tell(Breach.MEMORY)
                    _free(use.memory, -room)
                pause = min(max(room / FASTEST_GROWTH, SHORTEST_LOOK), LONGEST_LOOK)
            if is_crowded:
                tell(Breach.TASKS)
                return
            await asyncio.sleep(pause)

    def count_kills(self) -> bool:
        """Bring `breaches` up to what the kernel has killed for this cgroup, and say whether that is news."""
        known = self.breaches
        if self.cgroup:
            self.breaches = cgroups.count(self.cgroup, "memory.events", "oom_kill")
        return self.breaches > known


@contextmanager
def bounded(root: Path | None, memory_mb: int, tasks: int, nice: int = 10, cores: int | None = None) -> Iterator[Bound]:
    """Give a bound that has a cgroup under `root` for as long as the block lasts, if one can be made."""
    bound = Bound(memory_mb, tasks)
    try:
        bound.cgroup = root and cgroups.create(root, memory_mb, tasks, nice, cores)
    except OSError as error:
        log.warning("no cgroup could be made, so the sandbox goes without: %s", error)
    try:
        yield bound
    finally:
        if bound.cgroup:
            cgroups.remove(bound.cgroup)


@dataclass
class Use:
    memory: dict[int, int]  # The bytes of each process that no file on a disk backs.
    tasks: int = 0


def measure(root: int, most_bytes: int, most_tasks: int) -> Use:
    """Measure a process with its descendants. Shared pages are divided among them only if the sum is too large."""
    use, found, living = Use({}), [root], dict[int, str]()
    while found and use.tasks <= most_tasks:
        pid = found.pop()
        with suppress(OSError):  # Here and below: it has ended.
            for thread in os.listdir(f"/proc/{pid}/task"):
                use.tasks += 1
                with suppress(OSError):
                    folder = f"/proc/{pid}/task/{thread}"
                    found += map(int, Path(folder, "children").read_bytes().split())
                    if not use.memory.get(pid):  # A first thread that has ended shows none.
                        use.memory[pid] = _sum(f"{folder}/status", b"RssAnon:", b"RssShmem:", b"VmSwap:")
                        living[pid] = folder
    if sum(use.memory.values()) > most_bytes:
        for pid, folder in living.items():
            with suppress(OSError):
                shared = _sum(f"{folder}/smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")
                use.memory[pid] = shared or use.memory[pid]
    return use


def _sum(file: str, *fields: bytes) -> int:
    return sum(int(line.split()[1]) << 10 for line in Path(file).read_bytes().split(b"\n") if line.startswith(fields))


def _free(memory: dict[int, int], excess: int) -> None:
    """Kill the largest processes until the rest fit."""
    for pid in sorted(memory, key=memory.__getitem__, reverse=True):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        if (excess := excess - memory[pid]) <= 0:
            return
