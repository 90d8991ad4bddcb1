"""The control methods of this bridge, which the command line calls."""

from typing import Any, Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Json


class KapnetApi(ControlApi, Protocol):
    async def kapnet_status(self) -> Json: ...

    async def kapnet_submit(self, type: str, data: Json, parents: list[str] | None = None) -> Any: ...

    async def kapnet_query(self, type: str | None = None, limit: int = 20) -> Any: ...

    async def kapnet_knot(self) -> Json: ...
