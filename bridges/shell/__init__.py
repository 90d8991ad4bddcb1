"""Commands and build recipes, each in a fresh sandbox."""

from bridges.shell.capability import Shell

__all__ = ["Shell"]
