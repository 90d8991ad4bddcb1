"""What a task has changed in the granted folders."""

from contextlib import closing
from itertools import accumulate
from typing import TypedDict

from bridges.changes.api import ChangesApi
from bridges.changes.diff import Shown, shown
from bridges.changes.store import Store, store_path
from prime.dashboard.routing import Reader, Routes, Words
from prime.dashboard.versions import Versioned, unless_seen
from zoolib.text import lines_of

routes = Routes(ChangesApi.undo)

MOST_FILES = 1000
MOST_FILE_LINES = 5000
MOST_CHARS = 4_000_000  # Of all diffs.


class FileChange(Shown):
    unshown_lines: int


class Changes(TypedDict):
    files: list[FileChange]
    unshown_files: int
    in_git: int
    standing: int  # The paths that an undo would take back, and those that it has.
    undone: int


@routes.query
def changes(zoo: Reader, task: Words, seen: Words = "") -> Versioned[Changes]:
    found: Changes = {"files": [], "unshown_files": 0, "in_git": 0, "standing": 0, "undone": 0}
    if not (path := store_path(zoo.roots)).exists():
        return unless_seen(seen, None, lambda: found)

    def gathered() -> Changes:
        room = MOST_CHARS
        for change in shown(store, task, zoo.mask):
            if change["action"] != "denied":
                found["undone" if change["undone"] else "standing"] += 1
            if "/.git/" in change["path"] and change["action"] != "denied":
                found["in_git"] += 1
            elif len(found["files"]) == MOST_FILES:
                found["unshown_files"] += 1
            else:
                found["files"].append(file := _cut(change, room))
                room -= len(file["diff"])
        return found

    with closing(Store(path, readonly=True)) as store:
        return unless_seen(seen, store.records(task), gathered)


def _cut(change: Shown, room: int) -> FileChange:
    lines = lines_of(change["diff"])
    ends = accumulate(map(len, lines[:MOST_FILE_LINES]))
    kept = lines[: sum(end <= room for end in ends)]
    return {**change, "diff": "".join(kept), "unshown_lines": len(lines) - len(kept)}
