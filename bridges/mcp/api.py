"""The control methods of this bridge, which the command line calls."""

from typing import Literal, Protocol, TypedDict

from bridges.host.control import ControlApi
from bridges.host.messages import Json

ToolState = Literal["approved", "new", "changed", "gone"]


class Definition(TypedDict):
    """All that a model is told of a tool."""

    description: str
    parameters: Json


class Illustrated(TypedDict):
    """The result of a tool that gave images. Any other gives its text alone."""

    text: str
    images: list[str]  # In base64, as the server sent them.


class ToolInfo(TypedDict):
    tool: str  # As SERVER/TOOL.
    state: ToolState
    fingerprint: str  # Of `seen`.
    approved: Definition | None
    seen: Definition | None


class McpApi(ControlApi, Protocol):
    async def mcp_tools(self, server: str) -> list[ToolInfo]:
        """Ask a server for its tools, and compare them with what was approved."""

    async def mcp_update(self, server: str) -> None:
        """Download a server's package again, and stop the program that runs from the former one."""

    async def mcp_approve(self, fingerprints: dict[str, str]) -> None:
        """Approve these tools, provided that each still has the fingerprint that the operator was shown."""
