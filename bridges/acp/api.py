"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi


class EditorApi(ControlApi, Protocol):
    async def open_editor_session(self, soul: str) -> str:
        """Open a session with a soul, and give the path of its socket, which takes one connection."""
