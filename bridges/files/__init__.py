"""Files, by folder. A path starts with a granted folder's name and never leaves it."""

from bridges.declare import Bridge
from bridges.files.capability import MAX_FOUND, PAGE_CHARS, Files
from bridges.files.scope import ROOTS, mode_of
from bridges.files.tree import MAX_FILE_BYTES

__all__ = ["MAX_FILE_BYTES", "MAX_FOUND", "PAGE_CHARS", "ROOTS", "Files", "mode_of"]

BRIDGE = Bridge(16, "fs-as-cap", "one-directory capability", "R", -1)
