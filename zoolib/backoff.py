"""Trying again, ever more slowly."""

from collections.abc import Sequence


def nth(waits: Sequence[float], failures: int) -> float:
    """Give the wait after so many earlier failures. The last one holds for ever."""
    return waits[min(failures, len(waits) - 1)]
