"""What stands at a path, and how that changes. No I/O."""

import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Kind = Literal["write", "command", "undo"]
# `unsure`: someone else may have made it. `refused`: it touched a protected path, and was put back at once.
Mark = Literal["", "unsure", "refused"]


class Entry(NamedTuple):
    """A file, a link, a folder or a special file. All but `content` come from `lstat`."""

    mode: int
    size: int = 0
    modified: int = 0
    inode: int = 0
    changed: int = 0  # Negated if the file was read so soon that another change could have got the same time.
    content: str | None = ""  # Names its bytes, or a link's target, in the store. None if they are not there.

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


@dataclass(frozen=True)
class Author:
    task: str
    soul: str
    run: int = 0
    helper: str = ""
    is_routine: bool = False  # No person asked for the task.


@dataclass(frozen=True, slots=True)
class Change:
    path: str  # Beneath its top folder.
    before: Entry | None
    after: Entry | None
    mark: Mark = ""
    records: tuple[int, ...] = ()  # The calls that made it.


def same_bytes(one: Entry, other: Entry) -> bool:
    if stat.S_IFMT(one.mode) != stat.S_IFMT(other.mode):
        return False
    if one.content is None or other.content is None:
        return one[1:4] == other[1:4]
    return one.content == other.content


def same(one: Entry | None, other: Entry | None) -> bool:
    return one is other if one is None or other is None else one.mode == other.mode and same_bytes(one, other)


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.is_folder


def net(changes: Iterable[Change]) -> dict[str, list[Change]]:
    """Join each path's changes, given in order. A path keeps several only if someone else changed it in between."""
    joined: dict[str, list[Change]] = {}
    for change in changes:
        steps = joined.pop(change.path, [])
        if steps and same(steps[0].before, change.after):
            continue
        if steps and same(steps[0].before, change.before):
            steps = []
        whole = change
        if steps and same(steps[-1].after, change.before):
            last = steps.pop()
            records = last.records + change.records
            whole = replace(change, before=last.before, mark=last.mark or change.mark, records=records)
        if steps := steps + ([] if same(whole.before, whole.after) else [whole]):
            joined[change.path] = steps
    return joined


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def above(path: str) -> Iterator[str]:
    """Yield the folders above a path, innermost first. The last is "", the top folder."""
    while path:
        yield (path := parent(path))


def is_within(path: str, places: Collection[str]) -> bool:
    while path and path not in places:
        path = path.rpartition("/")[0]
    return path in places


def outermost(paths: Iterable[str]) -> list[str]:
    known = set(paths)
    return sorted(path for path in known if not (path and is_within(parent(path), known)))
