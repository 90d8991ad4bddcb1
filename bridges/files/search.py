"""Finds files by name, and lines by pattern, beneath one path. It knows no grant, and it blocks."""

import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, TypedDict

from pydantic import Field

from bridges.declare import Arguments
from bridges.files.patterns import Expression, Glob, ignore_rules
from bridges.files.text import NotText, SavedText, TooLong
from bridges.files.tree import MAX_EDITED_BYTES
from zoolib.errors import ZooError
from zoolib.folder import TEMPORARY_PREFIX, Folder, open_regular, split
from zoolib.text import visible

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_SECONDS = 20
MAX_RESULT_CHARS = 20_000
_VARIABLES = re.compile(r"\.envrc|\.env(\.(?!example|sample|template|dist)\w+)*")
MAX_LINE_CHARS = 400
MAX_NAMES = 200_000
MAX_IGNORE_BYTES = 256 << 10
LITTER = frozenset({".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", ".mypy_cache", ".tox"})

_Rules = tuple[tuple[str, "GitIgnoreSpec"], ...]  # Each `.gitignore` above a file, nearest first, after its folder.


class Query(Arguments):
    path: str = Field("", max_length=1024, description="Default: all your folders")
    pattern: str = Field(min_length=1, max_length=1000)
    target: Literal["content", "files"] = "content"
    file_glob: str = Field("", max_length=200, description="Like *.py")
    output_mode: Literal["content", "files_only", "count"] = "content"
    context: int = Field(0, ge=0, le=50, description="Lines")
    limit: int = Field(50, ge=1)
    offset: int = Field(0, ge=0)


class Found(TypedDict):
    results: list[str]
    passed: int  # The results before those, at most `offset`.
    more: bool
    notes: list[str]  # What was not searched.


class _Stop(Exception):
    """The search has met a limit."""


def holds_secrets(path: str) -> bool:
    """Whether a file is one of a project's variables, which the tools keep from a model as Hermes' do."""
    return bool(_VARIABLES.fullmatch(path.rpartition("/")[2].lower()))


class Search:
    """Passes over litter and what a `.gitignore` names, unless the query's path itself lies there."""

    def __init__(self, folder: Folder, query: Query, mask: Callable[[str], str], may_read: Callable[[str], object]):
        self._folder, self._query, self._mask, self._may_read = folder, query, mask, may_read
        self._top, *self._steps = split(query.path)
        self._deadline = time.monotonic() + MAX_SECONDS
        self._glob = Glob(query.file_glob) if query.file_glob else None
        self._unread: list[str] = []
        self._notes: list[str] = []

    def run(self) -> Found:
        query, room = self._query, MAX_RESULT_CHARS
        found = Found(results=[], passed=0, more=False, notes=self._notes)
        try:
            for result in self._names() if query.target == "files" else self._contents():
                if found["passed"] < query.offset:
                    found["passed"] += 1
                elif len(found["results"]) >= query.limit or room <= 0:
                    found["more"] = True
                    break
                else:
                    found["results"].append(result)
                    room -= len(result)
        except _Stop as stop:
            self._notes.append(str(stop))
        if unread := self._unread:
            rest = f" and {len(unread) - 3:,} more" if unread[3:] else ""
            self._notes.append(f"not searched: {', '.join(unread[:3])}{rest}")
        return found

    def stop(self) -> None:
        """End the search at its next step. Any thread may call this."""
        self._deadline = 0

    def _check(self) -> None:
        if time.monotonic() > self._deadline:
            raise _Stop(
                f"the search stopped after {MAX_SECONDS} s; name a smaller folder, a file_glob or a simpler pattern"
            )

    def _names(self) -> Iterator[str]:
        """Yield the files whose names match, the newest first."""
        pattern, found = self._query.pattern, list[tuple[int, str]]()
        glob = Glob(pattern if set(pattern) & set("*?[{/") else f"*{pattern}*")
        try:
            for parent, name, path in self._files():
                with suppress(OSError):
                    if glob.matches(path):
                        found.append((-os.lstat(name, dir_fd=parent).st_mtime_ns, path))
                if len(found) >= MAX_NAMES:
                    raise _Stop(f"the search stopped after {MAX_NAMES:,} files; name a smaller folder")
        except _Stop as stop:
            self._notes.append(str(stop))
        return (path for _, path in sorted(found))

    def _contents(self) -> Iterator[str]:
        expression, mode = Expression(self._query.pattern), self._query.output_mode
        for parent, name, path in self._files():
            text = self._text(parent, name, path)
            numbers = expression.lines(text.encode(), self._check)
            if (first := next(numbers, None)) is None:
                continue
            if mode == "files_only":
                yield path
            elif mode == "count":
                yield f"{path}:{1 + sum(1 for _ in numbers)}"
            else:
                lines = text.removesuffix("\n").split("\n")
                yield self._quoted(path, lines, first, expression)
                yield from (self._quoted(path, lines, number, expression) for number in numbers)

    def _quoted(self, path: str, lines: list[str], number: int, expression: Expression) -> str:
        """Show a match as grep does, with `:` after its own line's number and `-` after those around it."""
        around = range(max(0, number - self._query.context), min(len(lines), number + self._query.context + 1))
        marks = {at: ":" if at == number else "-" for at in around}
        return "\n".join(f"{path}{m}{at + 1}{m}{self._excerpt(lines[at], expression)}" for at, m in marks.items())

    def _excerpt(self, line: str, expression: Expression) -> str:
        """Cut a long line down to the part around its match."""
        if len(line) <= MAX_LINE_CHARS:
            return line
        start = max(0, expression.column(line, self._check) - MAX_LINE_CHARS // 4)
        return f"{line[start : start + MAX_LINE_CHARS]} [from column {start + 1} of {len(line)}]"

    def _text(self, parent: int, name: str, path: str) -> str:
        """Give a file's text, or none if it is binary or cannot be read."""
        if holds_secrets(name):
            self._unread.append(f"{path} (it may hold secrets)")
            return ""
        try:
            with open(open_regular(parent, name, os.O_RDONLY), "rb", buffering=0) as file:
                if (size := os.fstat(file.fileno()).st_size) <= MAX_EDITED_BYTES:
                    return SavedText(file.read(size), self._mask).shown
                if b"\0" not in file.read(8192):
                    self._unread.append(f"{path} (too large)")
        except TooLong:
            self._unread.append(f"{path} (too large)")
        except NotText:
            if name.lower().endswith((".pdf", ".docx", ".xlsx", ".pptx")):
                self._unread.append(f"{path} (a document; read_file reads it)")
        except FileNotFoundError:
            pass
        except (OSError, ZooError):
            self._unread.append(f"{path} (closed)")
        return ""

    def _files(self) -> Iterator[tuple[int, str, str]]:
        """Yield each file to search: its open folder, its name, and its path in the tree."""
        start = "/".join(self._steps)
        if start and not stat.S_ISDIR(self._folder.stat(start).st_mode):
            with self._folder.open(start), self._folder.directory("/".join(self._steps[:-1])) as parent:
                yield parent, self._steps[-1], f"{self._top}/{start}"
            return
        rules: _Rules = ()
        for above in ("".join(f"{step}/" for step in self._steps[:depth]) for depth in range(len(self._steps))):
            rules = self._with_rules_of(above, rules)
        with self._folder.directory(start):  # A start that cannot be opened is an error, and not just a note.
            yield from self._beneath(start and f"{start}/", () if _is_ignored(f"{start}/", rules) else rules)

    def _beneath(self, prefix: str, rules: _Rules) -> Iterator[tuple[int, str, str]]:
        folders = []
        try:
            with self._folder.directory(prefix) as parent:
                entries = sorted(os.scandir(parent), key=lambda entry: entry.name)
                if any(entry.name == ".gitignore" for entry in entries):
                    rules = self._with_rules_of(prefix, rules)
                for entry in entries:
                    self._check()
                    is_dir, path = entry.is_dir(follow_symlinks=False), f"{self._top}/{prefix}{entry.name}"
                    if entry.name in LITTER or entry.name.startswith(TEMPORARY_PREFIX):
                        continue
                    if not entry.name.isprintable() and visible(entry.name).replace("\n", "") != entry.name:
                        self._unread.append(f"{visible(path)} (its name is not plain UTF-8)".replace("\n", "\\n"))
                    elif _is_ignored(prefix + entry.name + ("/" if is_dir else ""), rules):
                        continue
                    elif is_dir:
                        folders.append(f"{prefix}{entry.name}/")
                    elif entry.is_file(follow_symlinks=False) and (not self._glob or self._glob.matches(path)):
                        yield parent, entry.name, path
        except ZooError:
            self._unread.append(f"{self._top}/{prefix} (closed, or too deep)")
        for folder in folders:
            yield from self._beneath(folder, rules)

    def _with_rules_of(self, prefix: str, rules: _Rules) -> _Rules:
        with suppress(ZooError):
            if self._may_read(f"{self._top}/{prefix}.gitignore"):
                text = SavedText(self._folder.read(f"{prefix}.gitignore", MAX_IGNORE_BYTES), self._mask).shown
                return ((prefix, ignore_rules(text)), *rules)
        return rules


def _is_ignored(path: str, rules: _Rules) -> bool:
    verdicts = (spec.check_file(path[len(prefix) :]).include for prefix, spec in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)
