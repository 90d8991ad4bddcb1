"""The control methods of this bridge, which the command line calls."""

from typing import Protocol, TypedDict

from bridges.host.control import ControlApi
from bridges.host.messages import Passage


class ListedEntry(Passage):
    in_every_prompt: bool


class MemoryChange(TypedDict):
    id: int
    time: float
    soul: str
    run: int | None  # None if the operator made it.
    name: str  # Of the memory.
    place: int  # Of the entry in it.
    old: str  # Empty if the entry was added.
    new: str  # Empty if it was removed.


class MemoryApi(ControlApi, Protocol):
    async def memories(self, soul: str, query: str) -> list[Passage]:
        """Search as that soul would, and then in what was compacted out of its conversations."""

    async def memory_entries(self, soul: str, limit: int) -> list[ListedEntry]:
        """List the entries of a soul's own memories, from those that are in every prompt on."""

    async def change_memory(self, soul: str, old: str, new: str, name: str) -> list[MemoryChange]:
        """Replace the entry that has the words `old`. With no `new` it is removed; with no `old`, added to `name`."""

    async def memory_changes(self, soul: str, limit: int) -> list[MemoryChange]:
        """List the latest changes to the memories of a soul, or with "" of all."""

    async def undo_memory_change(self, id: int) -> list[MemoryChange]:
        """Take one change back, which is a change too."""
