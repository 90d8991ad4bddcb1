"""Keeps a long-lived process from holding on to memory that it has freed. Only glibc has these calls."""

import ctypes
from contextlib import suppress

_libc = ctypes.CDLL(None)
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # Options of glibc's `mallopt`.


def keep_compact() -> None:
    """Set the heap up so that it does not grow with use. Call it before any thread starts."""
    with suppress(AttributeError):
        _libc.mallopt(_ARENA_MAX, 1)  # Else each thread gets a heap of its own, as large as it has ever been.
        # asyncio reads into 256 KiB and shrinks that. In the heap, each remnant spoils a hole for the next read.
        _libc.mallopt(_MMAP_THRESHOLD, 200 << 10)
        _libc.mallopt(_TRIM_THRESHOLD, 4 << 20)  # `trim` sees to less.


def trim() -> None:
    """Give the kernel the free pages that lie between used ones. By itself glibc gives only those at the top."""
    with suppress(AttributeError):
        _libc.malloc_trim(0)
