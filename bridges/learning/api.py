"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Json


class LessonApi(ControlApi, Protocol):
    async def correct(self, soul: str, text: str) -> Json: ...

    async def lessons(self, query: str = "", limit: int = 500) -> list[Json]: ...

    async def retract_lesson(self, id: str) -> Json: ...

    async def share_lesson(self, id: str) -> Json: ...

    async def forget_lesson(self, id: str) -> list[str]:
        """Erase a lesson's text, and give the ids that it had. An operator who hangs up does not cut it in half."""


class BreakerApi(ControlApi, Protocol):
    async def clear_breaker(self, soul: str | None = None) -> bool:
        """One soul's, or all. Gives whether any had tripped."""
