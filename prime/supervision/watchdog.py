"""When supervisord restarts Prime and when it kills it. No I/O."""

from dataclasses import dataclass
from typing import Literal

PULSE_FILE = "pulse"  # Prime touches it each second. It holds oversight.watchdog_seconds.
STALE_SECONDS = 20.0
STARTING_SECONDS = 120.0
STEADY_SECONDS = 5.0
LONGEST_BACKOFF = 30.0


@dataclass
class Watchdog:
    _failures: int = 0
    _restart_at: float | None = None
    _pulse: int | None = None
    _first_pulse_at: float | None = None
    _last_pulse_at: float = 0.0

    def step(
        self, alive: bool, pulse: int, now: float, stale: float = STALE_SECONDS
    ) -> Literal["start", "kill"] | None:
        """Decide whether to start or kill Prime now.

        `pulse` is any number that changes while Prime's event loop turns.
        """
        if not alive:
            return self._while_dead(now)
        if self._pulse is None:
            self._pulse, self._last_pulse_at = pulse, now
        elif pulse != self._pulse:
            self._pulse, self._last_pulse_at = pulse, now
            self._first_pulse_at = now if self._first_pulse_at is None else self._first_pulse_at
            if now - self._first_pulse_at >= STEADY_SECONDS:
                self._failures = 0
        patience = STARTING_SECONDS if self._first_pulse_at is None else stale
        return "kill" if now - self._last_pulse_at > patience else None

    def _while_dead(self, now: float) -> Literal["start"] | None:
        if self._restart_at is None:
            self._restart_at = now + min(LONGEST_BACKOFF, 0.25 * (2 ** min(self._failures, 10) - 1))
            self._failures += 1
        if now < self._restart_at:
            return None
        self._restart_at = self._pulse = self._first_pulse_at = None
        return "start"
