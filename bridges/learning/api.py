"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Correction, Lesson


class ListedLesson(Lesson):
    only: str | None  # The soul that the lesson stays with, or None for the fleet's.


class LessonApi(ControlApi, Protocol):
    async def correct(self, soul: str, text: str) -> Correction:
        """Make a lesson for the fleet of a correction, or add a strike to the lesson that it repeats."""

    async def lessons(self, query: str = "", limit: int = 500) -> list[ListedLesson]:
        """List the lessons in force: the newest first, or with a query the best."""

    async def retract_lesson(self, id: str) -> Lesson:
        """Take a lesson out of every later prompt."""

    async def share_lesson(self, id: str) -> Lesson:
        """Move a soul's own lesson to the fleet's bank."""

    async def forget_lesson(self, id: str) -> list[str]:
        """Erase a lesson's text, and return the ids that it had."""


class BreakerApi(ControlApi, Protocol):
    async def clear_breaker(self, soul: str | None = None) -> bool:
        """Clear the circuit breaker of one soul or of all, and return whether any had tripped."""
