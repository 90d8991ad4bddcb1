"""Describes a call whose record is open, and says which of several could have changed a path."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from bridges.changes.entry import Change, above, is_within
from bridges.changes.marks.writer import Writer
from bridges.changes.store import Record
from bridges.changes.tree import Tree

# After a crash, what changed this long after a call's last sign of life may be the operator's, or surely is.
UNSURE_SECONDS, FOREIGN_SECONDS = 2, 60
Tell = Callable[[Sequence[Change]], object]


@dataclass(eq=False)
class Work:
    """A record that is open."""

    record: Record
    tell: Tell  # Hears of its changes once they are saved, in the thread that saved them.
    writer: Writer | None = None  # Whose labels its changes get.
    read_only: Mapping[str, int] = field(default_factory=dict)  # Folders that it cannot write, each with its inode.
    has_rested: Callable[[], bool] = lambda: False  # Whether none of its processes has run since all was last saved.
    is_cut: bool = False  # By a crash, or by an error when its record was to be closed.
    was_away: bool = False  # Whether its folder was missing then.
    guarded_edits: int = 0  # The tree's `edits` when its protected paths were last checked.
    sees_all: bool = False  # Whether its places were all in the index at first, so no new entry may be left out.
    top_mode: int = 0  # Of the top folder, if it can change that.

    def __post_init__(self) -> None:
        places = self.record.places
        self._above = set() if self.record.kind == "command" else {f for place in places for f in above(place)}

    def covers(self, path: str) -> bool:
        return path in self._above or is_within(path, self.record.places)


def makers_of(awake: Sequence[Work], tree: Tree, path: str) -> list[Work]:
    """Give the calls that could have changed a path. A write holds the lock, so its paths are its own."""
    works = [work for work in awake if work.covers(path)]
    if alone := [work for work in works if work.record.kind != "command"]:
        return alone[-1:]
    return [work for work in works if not _is_shut_out(work, tree, path)]


def is_unsure(work: Work, tree: Tree, path: str) -> bool:
    """Whether a path changed so long after a cut call's last sign of life that the operator may have done it."""
    return _changed_at(work, tree, path) > work.record.alive + UNSURE_SECONDS


def is_foreign(work: Work, tree: Tree, path: str, now: float) -> bool:
    """Whether the operator surely did. A time in the future proves nothing, since the clock has stepped back."""
    return work.record.alive + FOREIGN_SECONDS < _changed_at(work, tree, path) < now + UNSURE_SECONDS


def _changed_at(work: Work, tree: Tree, path: str) -> float:
    """Give when a path of a cut call last changed. For one that is gone, the folder that held it tells the latest."""
    if not work.is_cut:
        return -math.inf
    if entry := tree.get(path):
        return abs(entry.changed) / 1e9
    for folder in above(path):
        with suppress(OSError):
            return os.lstat(tree.root / folder).st_ctime
    return -math.inf


def _is_shut_out(work: Work, tree: Tree, path: str) -> bool:
    """Whether a path lies in a folder that a command has read-only, and which is still the one that was mounted."""
    if not is_within(path, work.read_only):
        return False
    folders = (folder for folder in (path, *above(path)) if folder in work.read_only)
    return any((entry := tree.get(folder)) and entry.inode == work.read_only[folder] for folder in folders)
