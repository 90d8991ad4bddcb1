"""Writes and patches files. Each write names the version that it was made from, so nobody's edit is lost."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import Literal

from pydantic import Field

from bridges.declare import Arguments
from bridges.files.capability import Files
from bridges.files.scope import mode_of
from bridges.files.text import Splice, equal_start
from bridges.files.tree import ANY, NEW
from souls.time_limit import time_limit
from souls.toolbox import Deferred, Toolbox, tool
from souls.tools.files import Known, absent, folders_held, place
from zoolib.diffs import LineMatcher
from zoolib.errors import Denied, ZooError
from zoolib.text import cut, lines_of, to_json

MAX_SECONDS = 30  # For working out one file's edits.
MAX_DIFF_CHARS = 4000
MAX_CHECKED_CHARS = 1 << 20
_PARSERS: dict[str, Callable[[str], object]] = {
    ".py": ast.parse,
    ".json": json.loads,
    ".ipynb": json.loads,
    ".toml": tomllib.loads,
}
_AS_READ = re.compile(r"Read .+: lines \d+-\d+ of \d+.*\n\d+\|")
_TOO_SLOW = f"this edit took more than {MAX_SECONDS} s to work out; give the exact text, or make several smaller ones"


class WriteFile(Arguments):
    path: str
    content: str


def _folders_if_untold(box: Toolbox) -> str:
    """Name the folders to a soul that lacks `read_file`, whose description does so."""
    return "" if box.holds(Files.file_page) and box.holds(Files.file_bytes) else folders_held(box)


@tool(needs=[Files.file_write], covers=[Files.file_write], ignores=["cross_profile"], about=_folders_if_untold)
def write_file(box: Toolbox, args: WriteFile) -> str:
    """Create a file and its folders, or replace all of one."""
    path, known = place(args.path), Known.of(box)
    if _AS_READ.match(args.content) or (path in known and _is_numbered(args.content) and not _was_numbered(box, path)):
        raise ZooError("this content has read_file's numbers before its lines; write it without them")
    warning = _check(path, "", args.content)
    answer = box.use(Files.file_write, path=path, text=args.content, version=known.get(path, ANY))
    return f"Wrote {known.note(path, answer.split()[-1])}{warning}"


class Patch(Arguments):
    mode: Literal["replace", "patch"] = "replace"
    path: str = ""
    old_string: str = Field("", description="Must be unique, unless replace_all")
    new_string: str | None = None
    replace_all: bool = False
    patch: str = Field(
        "",
        description=(
            "*** Begin Patch\n*** Update File: PATH\n@@ a line above\n context\n-removed\n+added\n*** End Patch\n"
            "Only + lines: appends. Also *** Add File: PATH, *** Delete File: PATH, *** Move File: PATH -> TO"
        ),
    )


@tool(
    needs=[Files.file_page, Files.file_write],
    covers=[Files.file_append, Files.file_move, Files.file_remove],
    ignores=["cross_profile"],
)
def patch(box: Toolbox, args: Patch) -> str:
    """Edit a file. With mode=patch, edit, add, move or delete several."""
    from souls.hermes import patching

    plan = _Plan(box)
    if args.patch and (args.mode == "patch" or not args.old_string):
        for each in patching.parse(args.patch):
            path = place(each.path)
            if each.kind == "update":
                plan.edit(path, partial(patching.with_hunks, hunks=each.hunks))
            elif each.kind == "add":
                plan.add(path, "".join(f"{line}\n" for hunk in each.hunks for line in hunk.without("-")))
            elif each.kind == "move":
                plan.move(path, place(each.to))
            else:
                plan.move(path, None)
    elif args.mode == "patch" or not args.path or args.new_string is None:
        raise ZooError("give path, old_string and new_string, or else mode=patch and a patch")
    else:
        old, new = args.old_string, args.new_string
        plan.edit(place(args.path), lambda text: patching.replaced(text, old, new, args.replace_all))
    return plan.carry_out()


@dataclass
class _Draft:
    """A file's text as it was read, and as it will be written."""

    version: str
    old: str
    new: str


@dataclass
class _Plan:
    """Works out all of a patch before any of it is done, so that a fault in the patch changes no file."""

    box: Toolbox
    drafts: dict[str, _Draft] = field(default_factory=dict)
    there: dict[str, bool] = field(default_factory=dict)  # Whether a file exists after the steps so far.
    steps: list[tuple[str, Callable[[], str]]] = field(default_factory=list)

    def edit(self, path: str, change: Callable[[str], str]) -> None:
        self._require(path, True, is_loaded=True)
        draft = self.drafts[path]
        try:
            with time_limit(MAX_SECONDS, _TOO_SLOW):
                draft.new = change(draft.new)
        except ZooError as error:
            raise ZooError(f"{path}: {error}\nNo file was changed.") from None

    def add(self, path: str, text: str) -> None:
        self._require(path, False)
        self._draft(path, _Draft(NEW, "", text))

    def move(self, path: str, to: str | None) -> None:
        """Move a file, or with no `to` delete it."""
        self._require(path, True)
        if to is not None:
            self._require(to, False)
            self.there[to] = True
        self.steps.append((path, partial(_move, self.box, path, to)))
        self.there[path] = False
        self.drafts.pop(path, None)

    def carry_out(self) -> str:
        for path, draft in self.drafts.items():
            _check(path, draft.old, draft.new)
        said, waiting = list[str](), []
        for done, (path, step) in enumerate(self.steps):
            try:
                if path in waiting:  # What it builds on is not there yet.
                    said.append(f"Not done: a later step for {path}. Send it again after the approval.")
                else:
                    said.append(step())
            except Deferred as deferred:
                if len(self.steps) == 1:
                    raise
                waiting.append(path)
                said.append(f"{path}: {to_json(deferred.answer)}")
            except ZooError as error:
                if not done:
                    raise
                raise ZooError("\n".join([f"{error}\nThe patch stopped at {path}. Before that:", *said])) from None
        return "\n".join(said)

    def _require(self, path: str, is_there: bool, *, is_loaded: bool = False) -> None:
        if mode_of(self.box.scope(Files.file_write) or {}, path) != "rw":
            self.box.use(Files.file_write, path=path, edits=[])  # Prime refuses it, and audits that.
            raise Denied(f"{path} was granted just now; send the patch again")
        if is_loaded and path not in self.drafts:
            if path in self.there:
                raise ZooError(f"{path} is moved or deleted earlier in this patch; edit it before that")
            self._draft(path, _load(self.box, path))
        if path not in self.there:
            self.there[path] = self.box.use(Files.file_bytes, path=path, limit=0) is not None
        if self.there[path] != is_there:
            raise absent(self.box, path) if is_there else ZooError(f"{path} exists already. No file was changed.")

    def _draft(self, path: str, draft: _Draft) -> None:
        self.drafts[path], self.there[path] = draft, True
        self.steps.append((path, lambda: _write(self.box, path, draft)))


def _load(box: Toolbox, path: str) -> _Draft:
    text, version = "", ""
    while page := box.use(Files.file_page, path=path, line=text.count("\n") + 1, column=len(text) - text.rfind("\n")):
        if version not in ("", page["version"]):
            raise ZooError(f"{path} changed while it was read; try again")
        text, version = text + page["text"], page["version"]
        if not page["more"]:
            return _Draft(version, text, text)
    raise absent(box, path)


def _write(box: Toolbox, path: str, draft: _Draft) -> str:
    """Write only the lines that differ, so that an approval shows just those."""
    known, warning = Known.of(box), _check(path, draft.old, draft.new)
    if draft.version == NEW:
        answer = box.use(Files.file_write, path=path, text=draft.new, version=NEW)
        return f"Wrote {known.note(path, answer.split()[-1])}{warning}"
    if draft.old == draft.new:
        raise ZooError(f"the patch changes nothing in {path}")
    with time_limit(MAX_SECONDS, _TOO_SLOW):
        splices = _splices(old := lines_of(draft.old), lines_of(draft.new))
    edits = [{"line": each.start + 1, "drop": each.end - each.start, "text": each.text} for each in splices]
    version = box.use(Files.file_write, path=path, edits=edits, version=draft.version).split()[-1]
    is_known = known.get(path) == draft.version  # Else it holds changes that the model has not seen.
    diff = "".join(
        f"@@ line {each.start + 1}\n" + _marked("-", old[each.start : each.end]) + _marked("+", lines_of(each.text))
        for each in splices[:200]
    )
    return f"Wrote {known.note(path, version) if is_known else path}{warning}\n{cut(diff, MAX_DIFF_CHARS).rstrip()}"


def _move(box: Toolbox, path: str, to: str | None) -> str:
    if to is None:
        box.use(Files.file_remove, path=path)
        return f"Deleted {path}"
    box.use(Files.file_move, path=path, to=to)
    return f"Moved {path} to {to}"


def _splices(old: list[str], new: list[str]) -> list[Splice]:
    head = equal_start(old, new)
    tail = equal_start(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    steps = LineMatcher(old, new).get_opcodes()
    return [Splice(head + a, head + b, "".join(new[c:d])) for kind, a, b, c, d in steps if kind != "equal"]


def _marked(mark: str, lines: list[str]) -> str:
    return "".join(f"{mark}{cut(line.removesuffix(chr(10)), 400)}\n" for line in lines[:200])


def _check(path: str, old: str, new: str) -> str:
    """Warn of a syntax error that an edit brings in, and refuse text that would wreck a document."""
    from souls.hermes.documents import is_document

    suffix = PurePosixPath(path).suffix.lower()
    fault = _syntax_fault(suffix, new)
    if is_document(path) and (fault or suffix != ".ipynb"):
        raise ZooError(f"this text is no {suffix} file, so nothing was written. {fault or 'Make one with a program.'}")
    return f". Warning, a syntax error: {fault}" if fault and not (old and _syntax_fault(suffix, old)) else ""


def _syntax_fault(suffix: str, text: str) -> str:
    try:
        if suffix in _PARSERS and len(text) <= MAX_CHECKED_CHARS:
            with warnings.catch_warnings(action="ignore"):
                _PARSERS[suffix](text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError) as error:
        return str(error).replace("<unknown>, ", "")
    except (RecursionError, MemoryError):
        pass
    return ""


def _is_numbered(text: str) -> bool:
    return bool(re.match(r"1\|.*(\n2\||\n?\Z)", text))


def _was_numbered(box: Toolbox, path: str) -> bool:
    page = box.use(Files.file_page, path=path, lines=2)
    return page is None or bool(re.match(r"\w*\|", page["text"]))
