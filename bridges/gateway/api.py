"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Json


class GatewayApi(ControlApi, Protocol):
    async def gateways(self) -> list[Json]: ...

    async def gateway_code(self, platform: str) -> str:
        """Good for one sender, for ten minutes, and until the next one is made."""

    async def gateway_unpair(self, platform: str, sender: str | None = None) -> None:
        """With no sender, everyone."""
