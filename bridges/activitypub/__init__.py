"""A soul as an actor of the fediverse."""
