"""The control methods of the record of changes."""

from typing import Protocol, TypedDict

from bridges.host.control import ControlApi


class Obstacle(TypedDict):
    path: str
    why: str


class Undone(TypedDict):
    task: str
    undone: int  # Paths.
    conflicts: list[Obstacle]  # If there are any, nothing was changed.
    left: list[Obstacle]


class ChangesApi(ControlApi, Protocol):
    async def record_changes(self) -> None:
        """Record what the running commands have changed so far."""

    async def undo(self, task: str, keep: list[str] | None = None, force: bool = False, redo: bool = False) -> Undone:
        """Take back the changes of the task with this whole id, or with `redo` their undoing."""
