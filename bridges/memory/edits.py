"""Adds, replaces and removes entries in the texts of a soul's memories. No I/O."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from bridges.declare import Arguments
from zoolib.errors import ZooError
from zoolib.text import one_line

MAX_OPERATIONS = 32
MAX_ENTRY_CHARS = 2000
_BULLET = re.compile(r"[-*+] |[0-9]{1,3}[.)] ")
# Lines that are blank or hold only Hermes' separator, or the start of a list's next item.
_BREAK = r"(\n(?:[^\S\n]*+(?:§[^\S\n]*+)?\n)+|\n(?=%s))"

Action = Literal["add", "replace", "remove"]


class Operation(Arguments):
    action: Action
    content: str = Field("", max_length=MAX_ENTRY_CHARS)
    old_text: str = Field("", max_length=MAX_ENTRY_CHARS)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.action != "remove" and not flat(self.content).strip(" §#"):
            raise ValueError(f"{self.action} needs content")
        if self.action != "add" and not self.old_text.strip():
            raise ValueError(f"{self.action} needs old_text")
        return self


class Edit(Arguments):
    target: Literal["memory", "user"] = "memory"
    operations: list[Operation] = Field(min_length=1, max_length=MAX_OPERATIONS, repr=False)

    @property
    def only_adds(self) -> bool:
        return all(operation.action == "add" for operation in self.operations)


class Change(NamedTuple):
    """What became of the entry at a place in a memory. An added one has no `old`, and a removed one no `new`."""

    name: str
    place: int
    old: str
    new: str


@dataclass
class Editing:
    """Holds the memories' texts by name, while operations are applied to them."""

    texts: dict[str, str]
    changes: list[Change] = field(default_factory=list)

    @property
    def losses(self) -> list[Change]:
        return [change for change in self.changes if change.old]

    def apply(self, target: str, operations: list[Operation]) -> None:
        for operation in operations:
            entry = "" if operation.action == "remove" else flat(operation.content)
            entry = f"- {entry}" if entry.startswith("#") else entry  # A heading alone would never be recalled.
            if operation.action == "add":
                self._insert(target, len(self._entries(target)), entry)
                continue
            name, place = self._find(target, operation.old_text)
            old = self._entries(name)[place]
            bullet = _BULLET.match(old) if entry and not _BULLET.match(entry) else None
            self._put(name, place, bullet[0] + entry if bullet else entry)

    def undo(self, change: Change) -> None:
        """Take a change back, and leave what has happened to the other entries since."""
        entries = self._entries(change.name)
        if not change.new:
            self._insert(change.name, min(change.place, len(entries)), change.old)
        elif change.new in entries:
            self._put(change.name, entries.index(change.new), change.old)
        else:
            raise ZooError("that entry has been changed or removed since; undo the later change first")

    def _entries(self, name: str) -> list[str]:
        return entries_of(self.texts.get(name, ""))

    def _parts(self, name: str) -> list[str]:
        return _parts_of(self.texts.get(name, ""))

    def _insert(self, name: str, place: int, entry: str) -> None:
        entries, parts = self._entries(name), self._parts(name)
        if entry in entries:
            return
        is_last = place == len(entries)
        in_list = entries and _BULLET.match(entry) and _BULLET.match(entries[-1 if is_last else place])
        gap = "\n" if in_list else "\n\n" if entries[1:] and "§" not in "".join(parts[1::2]) else "\n§\n"
        parts[2 * place : 2 * place] = [entry] if not entries else [gap, entry] if is_last else [entry, gap]
        self._keep(parts, Change(name, place, "", entry))

    def _put(self, name: str, place: int, entry: str) -> None:
        parts, at = self._parts(name), 2 * place
        change = Change(name, place, parts[at], entry)
        if entry:
            parts[at] = entry
        else:  # Of the two breaks around it, the wider stays.
            is_first = at == 0 or (at + 1 < len(parts) and len(parts[at - 1]) > len(parts[at + 1]))
            del parts[slice(at, at + 2) if is_first else slice(at - 1, at + 1)]
        self._keep(parts, change)

    def _keep(self, parts: list[str], change: Change) -> None:
        self.texts[change.name] = "".join(parts) + "\n" if parts else ""
        self.changes.append(change)

    def _find(self, target: str, words: str) -> tuple[str, int]:
        """Find the one entry with these words. One that has no others wins, and of those the target's."""
        sought = flat(words)
        found = {
            (name, place): flat(entry)
            for name in sorted(self.texts, key=lambda name: name != target)
            for place, entry in enumerate(self._entries(name))
            if sought in flat(entry)
        }
        places = [place for place, entry in found.items() if entry == sought][:1] or list(found)
        if not places:
            raise ZooError(f"no entry has the words {one_line(sought, 80)!r}; give them exactly as they stand")
        if len(places) > 1:
            some = "; ".join(repr(one_line(found[place], 80)) for place in places[:3])
            raise ZooError(f"{len(places)} entries have those words, such as {some}; give more of the one you mean")
        return places[0]


def entries_of(text: str) -> list[str]:
    return _parts_of(text)[::2]


def _parts_of(text: str) -> list[str]:
    """Give a memory's entries, with what parts them in between. A separator at its start or end is left out.

    Between Hermes' separators, numbered lines are the steps of one entry.
    """
    item = "[-*] " if "§" in text else _BULLET.pattern
    return re.split(_BREAK % item, f"\n\n{text.strip()}\n\n")[2:-2]


def flat(text: str) -> str:
    return " ".join(text.split())
