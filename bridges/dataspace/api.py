"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Json


class DataspaceApi(ControlApi, Protocol):
    async def facts(self, pattern: Json | None = None) -> list[Json]:
        """List the facts that match a pattern, the oldest first."""
