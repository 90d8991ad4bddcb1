"""The model as a capability. The soul writes the conversation; Prime picks the endpoint, key and limits."""

from bridges.declare import Bridge
from bridges.model.capability import Model

__all__ = ["BRIDGE", "Model"]

BRIDGE = Bridge(7, "cred-as-sturdy", "a secret is used through a reference, never read", "R", 0)
