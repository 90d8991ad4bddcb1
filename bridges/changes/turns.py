"""Decides when a write or a command may begin, so that each change has one maker, and an approved command none."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from bridges.changes.entry import Author
from zoolib.aio import Bell
from zoolib.errors import ZooError

ALONE_SECONDS = 10  # For so long a command has its folders to itself. Then other tasks' commands begin beside it.
PATIENCE_SECONDS = 30  # Of an approval, for the soul's other work to end.


class Turns:
    def __init__(self) -> None:
        self.under_way: dict[object, tuple[Author, float, bool]] = {}  # With its start, and whether it was approved.
        self._held = Counter[str]()  # Souls of which an approved command runs.
        self._bells: set[Bell] = set()

    async def begin(
        self, work: object, author: Author, collides: Callable[[object], bool] | None = None, *, is_approved: bool
    ) -> None:
        """Wait for a write's or a command's turn. Call `end` after it."""
        give_up = time.monotonic() + ALONE_SECONDS

        def wait() -> float | None:
            if self._held[author.soul] and not is_approved:
                return None
            others = [at for other, (who, at, _) in self.under_way.items() if who.task != author.task and near(other)]
            return min(max(others) + ALONE_SECONDS, give_up) - time.monotonic() if others else 0

        near = collides or (lambda other: False)
        while (seconds := wait()) is None or seconds > 0:
            await self._next_change(seconds)
        self.under_way[work] = author, time.monotonic(), is_approved

    def end(self, work: object) -> None:
        self.under_way.pop(work, None)
        self._ring()

    @asynccontextmanager
    async def holding(self, soul: str) -> AsyncIterator[None]:
        """Wait until a soul changes nothing unasked, and keep it so for the block."""

        def is_busy() -> bool:
            return any(who.soul == soul and not is_approved for who, _, is_approved in self.under_way.values())

        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while is_busy():
                    await self._next_change(None)
        if is_busy():
            raise ZooError(f"another command of {soul} is running, and may change what this one reads; try again later")
        self._held[soul] += 1
        try:
            yield
        finally:
            self._held[soul] -= 1
            self._ring()

    async def _next_change(self, seconds: float | None) -> None:
        self._bells.add(bell := Bell())
        try:
            await bell.wait(seconds)
        finally:
            self._bells.remove(bell)

    def _ring(self) -> None:
        for bell in self._bells:
            bell.ring()
