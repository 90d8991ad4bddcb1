"""Keeps facts that stand while their owners do, and tells observers when they come and go."""
