"""The braid that Zoos share, and kapnetd, which keeps it."""
