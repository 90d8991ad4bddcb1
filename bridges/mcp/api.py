"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Json


class McpApi(ControlApi, Protocol):
    async def mcp_tools(self, server: str) -> list[Json]:
        """Ask the server anew."""

    async def mcp_approve(self, fingerprints: dict[str, str]) -> None: ...
