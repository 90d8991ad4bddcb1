"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Json


class FediverseApi(ControlApi, Protocol):
    async def fediverse_actors(self) -> list[Json]: ...

    async def fediverse_delete(self, id: str) -> None: ...
