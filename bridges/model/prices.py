"""Converts the usage of a call into dollars, and into a budget's tokens."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """The tokens of one call. No token is in two of these."""

    fresh: int = 0
    cached: int = 0  # Read from the provider's cache.
    written: int = 0  # Written to it, where that has a price of its own.
    output: int = 0  # Reasoning included.
    bill: float | None = None  # In dollars, from a provider that says.

    @property
    def prompt(self) -> int:
        return self.fresh + self.cached + self.written


@dataclass(frozen=True)
class Prices:
    """Dollars for a million tokens, and what a cached token weighs beside a fresh one."""

    input: float = 0
    output: float = 0
    cached_weight: float = 0.1
    written_weight: float = 1.25
    above: int = 0  # They hold for a prompt of more tokens than this.

    def tokens(self, usage: Usage) -> int:
        """Count the call's tokens as a budget does, with cached ones weighted."""
        return math.ceil(round(self._prompt(usage), 6)) + usage.output

    def cost(self, usage: Usage) -> float:
        return (self._prompt(usage) * self.input + usage.output * self.output) / 1e6

    def _prompt(self, usage: Usage) -> float:
        return usage.fresh + usage.cached * self.cached_weight + usage.written * self.written_weight


UNPRICED = Prices(written_weight=1)
