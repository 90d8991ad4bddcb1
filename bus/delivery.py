"""What a soul is handed from its queue for one run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from bus.signal import Signal

# What a delivery is to its receiver: a request for its model or for its duty, the answer to a request
# of its own, or anything else.
Kind = Literal["question", "duty", "answer", "notice"]


@dataclass(frozen=True)
class Delivery:
    """The signals that one run handles: a single one, or a batch of notices."""

    soul: str
    kind: Kind
    signals: dict[int, Signal]
    attempts: int

    @cached_property
    def cause(self) -> Signal:
        """Give the signal that has come furthest, so that joining a batch resets no hop count."""
        return max(self.signals.values(), key=lambda signal: signal.hops)
