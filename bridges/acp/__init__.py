"""An editor talks to a running soul. `agent` speaks ACP to the editor, and CapTP to a desk that Prime serves."""

from bridges.declare import Bridge

BRIDGE = Bridge(13, "acp-over-captp", "calls and a registry", "R+D", -1)
DESK = b"desk"  # No secret: each desk has a socket of its own, good for one connection.
