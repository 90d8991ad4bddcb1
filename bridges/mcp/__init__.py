"""Tools of MCP servers. Only `client` and `sign_in` import the SDK, and only once a server is used."""

from bridges.declare import Bridge
from bridges.mcp.capability import Mcp

__all__ = ["Mcp"]

BRIDGE = Bridge(8, "mcp-as-sealed", "tokens stay sealed; calls are counted", "R", 0)
