"""A soul as an actor of the fediverse."""

from bridges.activitypub.capability import ActivityPub
from bridges.declare import Bridge

__all__ = ["BRIDGE", "ActivityPub"]

BRIDGE = Bridge(19, "as-ap-actor", "ActivityPub actor", "D", 0)
