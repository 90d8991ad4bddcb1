"""Keeps one peer from taking all of the event loop, or all of the worker threads."""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
COSTLY_SECONDS = 0.005
SWITCH_SECONDS = 0.0005  # The loop waits this long for a busy thread, after each of its system calls.

_lane: ContextVar[str | None] = ContextVar("lane", default=None)


async def give_way(began: float) -> None:
    """Let the other peers run. Call it after each message, with `time.thread_time()` from before it was parsed.

    They get a turn of the loop, in which the work that the message started begins too. After a costly message they get
    as much time as it took, because each of their calls needs several turns.
    """
    await asyncio.sleep(0)
    if (cost := time.thread_time() - began) > COSTLY_SECONDS:
        await asyncio.sleep(cost)


def enter_lane(name: str) -> None:
    """From now on the blocking work of this task, and of the tasks that it starts, shares one thread of that name."""
    _lane.set(name)


class Lanes(ThreadPoolExecutor):
    """The executor behind `asyncio.to_thread`. Work that is in no lane has the pool to itself."""

    def __init__(self) -> None:
        super().__init__(thread_name_prefix="pool")
        self._lanes: dict[str, ThreadPoolExecutor] = {}

    @classmethod
    def install(cls) -> None:
        asyncio.get_running_loop().set_default_executor(cls())
        sys.setswitchinterval(SWITCH_SECONDS)

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if (name := _lane.get()) is None:
            return super().submit(work, *args, **kwargs)
        if name not in self._lanes:
            self._lanes[name] = ThreadPoolExecutor(1, name)
        return self._lanes[name].submit(work, *args, **kwargs)
