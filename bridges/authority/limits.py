"""The limits of a grant, beside its scope: which methods, how many calls, until when, and how fast."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

from pydantic import Field

from zoolib.durations import parse_duration, spell_duration
from zoolib.errors import UsageError

MAX_RATE_CALLS = 1000  # The time of each is stored.
Seconds = Annotated[float, Field(gt=0, le=10**9)]


class Rate(NamedTuple):
    """At most `calls` in any window of `seconds`."""

    calls: int
    seconds: float

    @classmethod
    def parse(cls, text: str) -> "Rate":
        found = re.fullmatch(r"(\d{1,4}) */ *(.+)", text.strip())
        if not found or not 1 <= int(found[1]) <= MAX_RATE_CALLS:
            raise UsageError(f"{text[:40]!r} is no rate of 1 to {MAX_RATE_CALLS} calls; write one like 10/m or 5/12h")
        window = f"1{found[2]}" if found[2][0].isalpha() else found[2]
        return cls(int(found[1]), parse_duration(window))

    def __str__(self) -> str:
        return f"{self.calls}/{spell_duration(self.seconds)}"


@dataclass(frozen=True)
class Limits:
    """The limits of one grant. A field that is None sets no limit."""

    methods: frozenset[str] | None = None
    uses: int | None = None
    until: float | None = None
    rate: Rate | None = None

    def __bool__(self) -> bool:
        return self != Limits()

    def __str__(self) -> str:
        words = [
            self.methods is not None and f"only {', '.join(sorted(self.methods))}",
            self.uses is not None and f"{self.uses} use{'' if self.uses == 1 else 's'}",
            self.until is not None and f"until {datetime.fromtimestamp(self.until, UTC):%Y-%m-%d %H:%M:%S} UTC",
            self.rate is not None and f"at most {self.rate}",
        ]
        return "; ".join(word for word in words if word)
