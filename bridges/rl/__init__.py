"""A soul as an environment for reinforcement learning."""

from bridges.declare import Bridge
from bridges.rl.capability import Environment

__all__ = ["BRIDGE", "Environment"]

BRIDGE = Bridge(6, "rl-env-as-vat", "environment as a vat", "R", +1)
