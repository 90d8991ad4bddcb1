"""The dataspace: facts that stand while their owners do, and observers that are told when they come and go."""

from bridges.dataspace.capability import Observing

__all__ = ["Observing"]
