"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi


class EditorApi(ControlApi, Protocol):
    async def open_desk(self, soul: str) -> str:
        """The path of a socket that takes one connection."""
