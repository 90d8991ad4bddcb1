"""Time, as an argument."""

import time

LONGEST_STEP = 2.0


def until_tick(period: float = 1) -> float:
    """Give the seconds to the next multiple of `period`.

    Loops that wait for it share one wake-up, which is their main cost.
    """
    return period - time.monotonic() % period


class Clock:
    """Wall time for calendars, and steady time for deadlines."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._steady = 0.0

    def now(self) -> float:
        return time.time()

    def steady(self) -> float:
        """Give the seconds for which this process was awake. Its owner must read it at least once a second.

        A longer gap is a suspend, a paused VM or a SIGSTOP. It counts as almost nothing, so that nobody is blamed for
        the silence.
        """
        last, self._last = self._last, time.monotonic()
        gap = self._last - last
        self._steady += gap if gap < LONGEST_STEP else 0.001
        return self._steady
