"""The model as a capability. The soul writes the conversation; Prime picks the endpoint, key and limits."""

from bridges.declare import Bridge
from bridges.model.capability import Model

__all__ = ["BRIDGE", "Model"]

BRIDGE = Bridge(5, "stream-as-promise", "a reply streams until done or revoked", "R", +1)
