"""Work with the outside world, which follows the settings and rests while the whole Zoo is paused.

A restored Zoo starts paused, so two copies never speak under one key.
"""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from bridges.host.api import Souls
from bridges.host.events import Events

T = TypeVar("T")


@dataclass(eq=False)
class Plan(Generic[T]):
    """A value that is all that some work depends on, or None for no work."""

    events: Events
    souls: Souls

    def __post_init__(self) -> None:
        self._value: T | None = None

    def set(self, value: T | None) -> bool:
        """Set the value, and say whether it differs from the last. A service calls this from `configure`."""
        if differs := value != self._value:
            self._value = value
        return differs

    async def follow(self, work: Callable[[T], Coroutine[Any, Any, None]]) -> None:
        """Start the work afresh whenever the value changes."""
        while True:
            await self._carry_out(work, self._in_force())

    async def _carry_out(self, work: Callable[[T], Coroutine[Any, Any, None]], value: T | None) -> None:
        outdated = asyncio.Event()

        def check(_: None) -> None:
            if self._in_force() is not value:
                outdated.set()

        with self.events.changed.listening(check):
            async with asyncio.TaskGroup() as tasks:
                task = None if value is None else tasks.create_task(work(value))
                await outdated.wait()
                if task:
                    task.cancel()

    def _in_force(self) -> T | None:
        return None if self._value is None or self.souls.paused else self._value
