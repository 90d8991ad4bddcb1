"""The two labels of information flow, which signals, conversations and all that they store carry."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from zoolib.text import one_line, to_json

MAX_SOURCE_CHARS = 120


@dataclass(frozen=True, slots=True)
class Labels:
    """What some text may derive from. Each label names its first source, and is empty while it is not set."""

    outside: str = ""  # What a stranger could have written.
    private: str = ""  # The operator's files, memories or other conversations.

    def __or__(self, later: "Labels") -> "Labels":
        return self if self.covers(later) else Labels(self.outside or later.outside, self.private or later.private)

    def __bool__(self) -> bool:
        return bool(self.outside or self.private)

    def covers(self, other: "Labels") -> bool:
        """Whether each label of the other is set here too."""
        return bool((self.outside or not other.outside) and (self.private or not other.private))

    @property
    def sources(self) -> dict[str, str]:
        """Give the source of each label that is set."""
        return {name: source for name, source in (("outside", self.outside), ("private", self.private)) if source}

    def dump(self) -> str:
        """Spell the labels for a column. No labels are the empty string."""
        return to_json(self.sources) if self else ""

    @classmethod
    def load(cls, dumped: str | None) -> "Labels":
        return cls(**json.loads(dumped)) if dumped else NONE


NONE = Labels()


def joined(several: Iterable[Labels]) -> Labels:
    return reduce(Labels.__or__, several, NONE)


def outside(source: str) -> Labels:
    return Labels(outside=one_line(source, MAX_SOURCE_CHARS) or "outside")


def private(source: str) -> Labels:
    return Labels(private=one_line(source, MAX_SOURCE_CHARS) or "private")
