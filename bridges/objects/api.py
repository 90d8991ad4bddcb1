"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Json


class ObjectApi(ControlApi, Protocol):
    async def attached_objects(self) -> list[Json]:
        """Each object, and why it cannot be reached if it cannot."""
