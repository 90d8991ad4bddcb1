"""Small tools for waiting."""

import asyncio
from collections.abc import Awaitable
from typing import Any


async def first(*waits: Awaitable[Any]) -> Any:
    """Give the result of whichever ends first, and cancel the others."""
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        for task in tasks:
            task.cancel()


class Bell:
    """Wakes one looping task. A ring while it is at work is remembered."""

    def __init__(self) -> None:
        self._is_rung = False
        self._waiters: set[asyncio.Future[None]] = set()

    def ring(self, *_: object) -> None:
        self._is_rung = True
        for waiter in self._waiters:
            _wake(waiter)

    async def wait(self, timeout: float | None = None) -> bool:
        """Wait for a ring or the timeout, and say whether it rang."""
        if not self._is_rung:
            loop = asyncio.get_running_loop()
            self._waiters.add(waiter := loop.create_future())
            timer = None if timeout is None else loop.call_later(timeout, _wake, waiter)
            try:
                await waiter
            finally:
                self._waiters.remove(waiter)
                if timer:
                    timer.cancel()
        is_rung, self._is_rung = self._is_rung, False
        return is_rung


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
