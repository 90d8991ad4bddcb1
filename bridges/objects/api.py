"""The control methods of this bridge, which the command line calls."""

from typing import Protocol, TypedDict

from bridges.host.control import ControlApi


class ObjectInfo(TypedDict):
    name: str
    at: str  # The URI of its vat.
    about: str
    error: str | None  # Why it cannot be reached.


class ObjectApi(ControlApi, Protocol):
    async def attached_objects(self) -> list[ObjectInfo]:
        """Try to reach each object of zoo.toml, and report how that went."""
