"""Reading the web, by host list."""

from bridges.declare import Bridge
from bridges.web.capability import Web

__all__ = ["BRIDGE", "Web"]

BRIDGE = Bridge(17, "net-as-cap", "host-list capability", "R", -1)
