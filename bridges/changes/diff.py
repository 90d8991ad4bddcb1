"""Describes a task's changes, each with its part of a unified diff. It only reads the store."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, TypedDict

from bridges.changes.entry import Change, Entry, is_folder, join, same_bytes
from bridges.changes.store import Record, Store
from bridges.changes.undo import by_folder, standing
from zoolib.diffs import hunks
from zoolib.text import visible

MAX_TEXT_BYTES = 8 << 20
Action = Literal["added", "changed", "removed", "moved", "denied"]


class Version(TypedDict):
    type: Literal["file", "link", "folder", "special"]
    mode: str
    size: int
    kept: bool


class Maker(TypedDict):
    soul: str
    run: int
    helper: str
    by: str  # A write, or a command.


class Shown(TypedDict):
    task: str
    path: str
    action: Action
    moved_from: str | None
    before: Version | None
    after: Version | None
    made_by: list[Maker]
    unsure: bool  # Whether someone else may have made it.
    undone: bool
    diff: str


def shown(store: Store, task: str, mask: Callable[[str], str]) -> Iterator[Shown]:
    for last, records in by_folder(store.records(task)):
        own = {record.id: record for record in records if record.kind != "undo"}
        made = [change for steps in standing(store, list(own.values())).values() for change in steps]
        refused = {c.path: c for c in store.changes(own.values()) if c.mark == "refused"}
        remaining = standing(store, records)
        for source, change in sorted(_paired([*made, *refused.values()]), key=lambda pair: pair[1].path):
            old, new = (mask(join(last.folder, path)) for path in (source, change.path))
            yield {
                "task": task,
                "path": visible(new),
                "action": _action(source, change),
                "moved_from": visible(old) if source != change.path else None,
                "before": _version(change.before),
                "after": _version(change.after),
                "made_by": _makers([own[id] for id in change.records]),
                "unsure": change.mark == "unsure",
                "undone": change.mark != "refused" and change.path not in remaining,
                "diff": "".join(f"{line}\n" for line in _lines(store, old, new, change, mask)),
            }


def _paired(changes: Sequence[Change]) -> Iterator[tuple[str, Change]]:
    """Give each change with its former path. A file that went, and came back elsewhere with the same bytes, moved."""
    gone: dict[tuple[object, ...], list[Change]] = {}
    for change in changes:
        if change.after is None and change.before and change.before.content and change.mark != "refused":
            gone.setdefault(_likeness(change.path, change.before), []).append(change)
        elif change.before or not change.after or change.mark == "refused":
            yield change.path, change
    for change in (change for change in changes if change.after and not change.before and change.mark != "refused"):
        assert change.after
        if sources := gone.get(_likeness(change.path, change.after)):
            source = sources.pop(0)
            yield source.path, replace(change, before=source.before)
        else:
            yield change.path, change
    yield from ((change.path, change) for sources in gone.values() for change in sources)


def _likeness(path: str, entry: Entry) -> tuple[object, ...]:
    """Give what a moved file keeps. One that went is never shown as moved into `.git`, which a diff leaves out."""
    return entry.content, entry.mode, "/.git/" in f"/{path}"


def _action(source: str, change: Change) -> Action:
    if change.mark == "refused":
        return "denied"
    if source != change.path:
        return "moved"
    return "added" if change.before is None else "removed" if change.after is None else "changed"


def _version(entry: Entry | None) -> Version | None:
    return entry and {
        "type": "file" if entry.is_file else "link" if entry.is_link else "folder" if entry.is_folder else "special",
        "mode": f"{stat.S_IMODE(entry.mode):04o}",
        "size": entry.size,
        "kept": entry.content is not None,
    }


def _makers(records: Sequence[Record]) -> list[Maker]:
    found = dict.fromkeys((r.author.soul, r.author.run, r.author.helper, r.kind) for r in records)
    return [{"soul": soul, "run": run, "helper": helper, "by": kind} for soul, run, helper, kind in found]


def _lines(store: Store, old: str, new: str, change: Change, mask: Callable[[str], str]) -> Iterator[str]:
    before, after = change.before, change.after
    if before and after and stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode):
        yield from _lines(store, old, new, replace(change, after=None), mask)
        yield from _lines(store, old, new, replace(change, before=None), mask)
        return
    if entry := next((e for e in (before, after) if e and not (e.is_file or e.is_link)), None):
        modes = " -> ".join(f"{stat.S_IMODE(e.mode):04o}" for e in (before, after) if e)
        what = "folder" if is_folder(entry) else "special file"
        yield f"# {_action(change.path, change)} {what} {_quoted(new)} ({modes})"
        return
    a, b = _quoted(f"a/{old}"), _quoted(f"b/{new}")
    yield f"diff --git {a} {b}"
    if before and after and before.mode != after.mode:
        yield from (f"old mode {_mode(before)}", f"new mode {_mode(after)}")
    elif bool(before) != bool(after):
        yield f"new file mode {_mode(after)}" if after else f"deleted file mode {_mode(before)}"
    if old != new:
        yield from ("similarity index 100%", f"rename from {_quoted(old)}", f"rename to {_quoted(new)}")
    if before and after and same_bytes(before, after):
        return
    a, b = a if before else "/dev/null", b if after else "/dev/null"
    texts = _text(store, before), _text(store, after)
    if texts[0] is None or texts[1] is None:
        sizes = " -> ".join(f"{e.size:,}" + " (not kept)" * (e.content is None) for e in (before, after) if e)
        yield from (f"Binary files {a} and {b} differ", f"# {sizes} bytes")
    elif any(texts):
        yield from (f"--- {a}", f"+++ {b}", *hunks(mask(texts[0]), mask(texts[1])))


def _mode(entry: Entry | None) -> str:
    return f"{stat.S_IFLNK if entry is None or entry.is_link else entry.mode:06o}"


def _quoted(path: str) -> str:
    """Spell a path so that it stays one word on one line."""
    if path.isprintable() and not set(path) & set(' "\\'):
        return path
    octal = "".join(
        f"\\{byte:03o}" if byte < 32 or byte > 126 or byte in b'"\\' else chr(byte) for byte in os.fsencode(path)
    )
    return f'"{octal}"'


def _text(store: Store, entry: Entry | None) -> str | None:
    """Give a version as text, or None if it is binary, too large or not kept."""
    if entry and (entry.content is None or entry.size > MAX_TEXT_BYTES):
        return None
    return None if b"\0" in (data := store.read(entry)) else data.decode(errors="surrogateescape")
