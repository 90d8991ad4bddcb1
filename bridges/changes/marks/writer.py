"""A write, a command or an undo whose files may be read before their labels are stored. No I/O."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bridges.changes.entry import Change, Entry, above, is_within
from bus.labels import NONE, Labels

_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000  # Of a disk's clock; the second where it has no fractions.


@dataclass(eq=False)
class Writer:
    keys: Collection[str]  # What it may change, with all beneath.
    labels: Labels = NONE  # What a reader gets from anything that it has touched.
    task: str = ""
    own: Labels | None = None  # What its files get, if not `labels`.
    keeps: str = ""  # The key of a file whose labels they get too, as in an append or a move.
    restores: Mapping[tuple[str, bytes], Labels] | None = None  # For an undo: the labels of each earlier version.
    found: Mapping[str, Labels] | None = None  # For a write: the labels at its paths and above, before it.
    since: int = field(default_factory=time.time_ns)
    is_cut: bool = False  # It has ended, and not all that it changed is known.
    written: set[str] = field(default_factory=set)
    row: int | None = None  # Where it is stored, so that a crash loses no label.
    _began: int = field(default_factory=time.monotonic_ns, init=False)

    @cached_property
    def restored_at(self) -> Mapping[str, Labels]:
        """Give the labels of all the earlier versions at each key, and beneath it."""
        found = dict[str, Labels]()
        for (key, _), labels in (self.restores or {}).items():
            for each in (key, *above(key)):
                found[each] = found.get(each, NONE) | labels
        return found

    def follow_clock(self) -> None:
        """Move `since` back as far as the clock has stepped back, since files get their times from that clock."""
        elapsed = time.monotonic_ns() - self._began
        self.since = min(self.since, time.time_ns() - elapsed)

    def may_have_changed(self, changed_ns: int) -> bool:
        self.follow_clock()
        return changed_ns >= self.since - (_TICK_NS if changed_ns % 10**7 else _COARSE_TICK_NS)

    def overlaps(self, keys: Collection[str]) -> bool:
        return overlap(self.keys, keys)


Witnessed = Sequence[tuple[Change, Sequence[Writer]]]  # Each change, with those who could have made it.


def overlap(these: Collection[str], those: Collection[str]) -> bool:
    return any(is_within(key, those) for key in these) or any(not set(above(k)).isdisjoint(these) for k in those)


def has_bytes(entry: Entry) -> bool:
    return entry.is_file or entry.is_link
