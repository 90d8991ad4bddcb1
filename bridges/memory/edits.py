"""Adds, replaces and removes entries in the texts of a soul's memories. No I/O."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import Field, model_validator

from bridges.declare import Arguments
from zoolib.errors import ZooError
from zoolib.text import one_line

MAX_OPERATIONS = 32
# A blank line, Hermes' own separator, or the start of a list's next item.
BREAK = re.compile(r"\n\s*\n|\n§\n|\n(?=[-*] )")
_SPLIT = re.compile(f"({BREAK.pattern})")
_BULLET = re.compile(r"[-*] ")

Action = Literal["add", "replace", "remove"]


class Operation(Arguments):
    action: Action
    content: str = Field("", max_length=2000)
    old_text: str = Field("", max_length=2000)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.action != "remove" and not self.content.strip(" \t\r\n§#"):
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


@dataclass
class Editing:
    """Holds the memories' texts by name, while a call's operations are applied to them."""

    texts: dict[str, str]
    written: list[str] = field(default_factory=list)
    lost: list[tuple[str, str]] = field(
        default_factory=list
    )  # Each replaced or removed entry, after its memory's name.

    def apply(self, target: str, operation: Operation) -> None:
        entry = _flat(operation.content)
        entry = f"- {entry}" if entry.startswith("#") else entry  # A heading alone would never be recalled.
        if operation.action == "add":
            if entry not in entries_of(text := self.texts.get(target, "").strip()):
                self.texts[target] = f"{text}\n§\n{entry}\n" if text else f"{entry}\n"
                self.written.append(entry)
            return
        name, at = self._find(operation.old_text)
        parts = _SPLIT.split(self.texts[name].strip())  # Entries, with what parts them in between.
        self.lost.append((name, parts[at]))
        if operation.action == "replace":
            parts[at] = parts[at][:2] + entry if _BULLET.match(parts[at]) and not _BULLET.match(entry) else entry
            self.written.append(parts[at])
        else:  # Of the two breaks around it, the wider stays.
            is_first = at == 0 or (at + 1 < len(parts) and len(parts[at - 1]) > len(parts[at + 1]))
            del parts[slice(at, at + 2) if is_first else slice(at - 1, at + 1)]
        self.texts[name] = "".join(parts) + "\n" if parts else ""

    def _find(self, old_text: str) -> tuple[str, int]:
        sought = _flat(old_text)
        found = {
            (name, 2 * place): _flat(entry)
            for name, text in self.texts.items()
            for place, entry in enumerate(entries_of(text))
            if sought in _flat(entry)
        }
        places = [place for place, entry in found.items() if entry == sought][:1] or list(found)
        if not places:
            raise ZooError(f"no entry of your own has {one_line(sought, 80)!r}; memory_search shows their words")
        if len(places) > 1:
            some = "; ".join(repr(one_line(found[place], 80)) for place in places[:3])
            raise ZooError(f"{len(places)} entries have that old_text, such as {some}; give more of the one you mean")
        return places[0]


def entries_of(text: str) -> list[str]:
    return BREAK.split(text.strip())


def digest(entry: str) -> str:
    return hashlib.sha256(entry.strip().encode()).hexdigest()[:16]


def _flat(text: str) -> str:
    return " ".join(text.split())
