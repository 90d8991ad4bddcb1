"""The control methods of this bridge, which the command line calls."""

from typing import Protocol, TypedDict

from bridges.host.control import ControlApi


class HomeInfo(TypedDict):
    soul: str
    path: str
    bytes: int
    limit: int


class HomesApi(ControlApi, Protocol):
    async def homes(self) -> list[HomeInfo]:
        """List the homes in which the souls' commands keep environments and caches."""

    async def clear_home(self, soul: str) -> HomeInfo:
        """Empty a soul's home, and tell what it held."""
