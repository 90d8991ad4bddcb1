"""Keeps a long-lived process from holding on to memory that it has freed. Only glibc has these calls."""

import ctypes
from contextlib import suppress

_libc = ctypes.CDLL(None)
_MOST_ARENAS = -8  # glibc's M_ARENA_MAX.


def share_among_threads() -> None:
    """Call it before any thread starts. Else each gets a heap of its own, which stays as large as it has ever been."""
    with suppress(AttributeError):
        _libc.mallopt(_MOST_ARENAS, 1)


def trim() -> None:
    """Give the kernel the free pages that lie between used ones. By itself glibc gives only those at the top."""
    with suppress(AttributeError):
        _libc.malloc_trim(0)
