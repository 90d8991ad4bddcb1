"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Passage


class MemoryApi(ControlApi, Protocol):
    async def memories(self, soul: str, query: str) -> list[Passage]:
        """Search as that soul would, and then in what was compacted out of its conversations."""
