"""Works out what a call of `skill_manage` would change in a soul's own skills, shows that as a diff, and does it."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from bridges.declare import Arguments
from bridges.skills.directory import MAX_FILE_BYTES, SKILL_FILE, SkillDirectory, parse_skill
from zoolib.diffs import hunks
from zoolib.errors import Denied, ZooError, suggestion
from zoolib.folder import Folder, split
from zoolib.text import plain_lines, to_text

MAX_SKILLS = 100
MAX_FILES = 50  # Of one skill.
MAX_TEXT_CHARS = 40_000
MAX_DIFF_CHARS = 100_000
SUPPORTING = ("references", "templates", "scripts", "assets")
_SLUG = r"[a-z0-9][a-z0-9_-]{0,63}"
_NEEDS = {
    "create": ("content",),
    "edit": ("content",),
    "patch": ("old_string", "new_string"),
    "write_file": ("file_path", "file_content"),
    "remove_file": ("file_path",),
    "delete": (),
}


class Manage(Arguments):
    action: Literal["create", "patch", "edit", "delete", "write_file", "remove_file"]
    name: str = Field(min_length=1, max_length=64)
    content: str | None = Field(
        None, max_length=MAX_TEXT_CHARS, repr=False, description="All of SKILL.md, with name and description in front"
    )
    old_string: str | None = Field(None, max_length=MAX_TEXT_CHARS, repr=False)
    new_string: str | None = Field(None, max_length=MAX_TEXT_CHARS, repr=False)
    replace_all: bool = False
    category: str = Field("", pattern=f"^({_SLUG})?$")
    file_path: str | None = Field(None, max_length=200, description=f"Beneath {', '.join(SUPPORTING)}")
    file_content: str | None = Field(None, max_length=MAX_TEXT_CHARS, repr=False)
    base: SkipJsonSchema[str] = Field("", repr=False)  # Prime's digest of the files from which the shown diff starts.

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if lacking := [name for name in _NEEDS[self.action] if getattr(self, name) is None]:
            raise ValueError(f"{self.action} needs {' and '.join(lacking)}")
        return self


@dataclass(frozen=True)
class Change:
    """Some files of one skill, before and after. None stands for no file."""

    folder: Folder
    skill: str  # Its path in the folder.
    files: dict[str, tuple[bytes | None, bytes | None]]
    is_deletion: bool = False

    @property
    def base(self) -> str:
        before = [(path, old and hashlib.sha256(old).hexdigest()) for path, (old, _) in self.files.items()]
        return hashlib.sha256(ascii([self.skill, before]).encode()).hexdigest()[:16]

    def diff(self) -> list[str]:
        return [line for path, sides in self.files.items() for line in _diff(path, *sides)]

    def apply(self) -> None:
        for path, (_, new) in self.files.items():
            if new is None:
                self.folder.remove(path)
            else:
                self.folder.write(path, new)
        if self.is_deletion:
            shutil.rmtree(self.folder.root / self.skill)


def plan(directory: SkillDirectory, others: Collection[str], args: Manage) -> Change:
    """Work out the change to a soul's own skills. `others` are the names of those that the soul may only read."""
    folder, own = Folder(directory.root, 0o600), directory.refresh().skills
    if args.name in others and args.name not in own:
        raise Denied(f"{args.name} is not your own skill, so you can neither change nor hide it; pick another name")
    if args.action == "create":
        skill, main = _new_place(folder, own, args), SKILL_FILE
    elif args.name in own:
        skill, main = os.path.split(own[args.name].file)
    else:
        raise ZooError(f"you have no skill {args.name!r}. {suggestion(args.name, own)}".strip())
    present = [] if args.action == "create" else [entry.path for entry in folder.walk(skill)]
    if args.action == "delete":
        if inner := [name for name, other in own.items() if own[args.name].holds(other)]:
            raise ZooError(f"{args.name} holds the skill {inner[0]}; delete that first")
        files = {path: (folder.read(path, MAX_FILE_BYTES), None) for path in present}
        return _bounded(Change(folder, skill, dict(files), is_deletion=True))
    path = f"{skill}/{(file := _file(args, main))}"
    old = folder.read(path, MAX_FILE_BYTES) if path in present else None
    if old is None and args.action in ("patch", "remove_file"):
        raise ZooError(f"{args.name} has no file {file}")
    if old is None and len(present) >= MAX_FILES:
        raise ZooError(f"a skill may have {MAX_FILES} files")
    if old is None and any(f"{a}/".startswith(f"{b}/") for p in present for a, b in ((p, path), (path, p))):
        raise ZooError(f"{file} is a folder, or lies beneath a file; pick another path")
    text = _text(args, old)
    if file == main:
        _check(args.name, text or "", folder, path)
    if text is not None and old and b"\r\n" in old:
        text = plain_lines(text).replace("\n", "\r\n")
    if (new := None if text is None else text.encode()) == old:
        raise ZooError("that would change nothing")
    return _bounded(Change(folder, skill, {path: (old, new)}))


def _new_place(folder: Folder, own: Collection[str], args: Manage) -> str:
    from agent.skill_utils import EXCLUDED_SKILL_DIRS

    path = f"{args.category}/{args.name}".lstrip("/")
    if not re.fullmatch(_SLUG, args.name):
        raise ZooError("a new skill's name has lower-case letters, digits, - and _")
    if args.name in own:
        raise ZooError(f"you have the skill {args.name} already; patch or edit it")
    is_unseen = {args.category, args.name} & EXCLUDED_SKILL_DIRS or (args.category and args.name in SUPPORTING)
    if is_unseen or folder.exists(path):
        raise ZooError(f"the place {path} is taken; pick another name or category")
    if len(own) >= MAX_SKILLS:
        raise ZooError(f"a soul may write {MAX_SKILLS} skills; delete one first")
    return path


def _file(args: Manage, main: str) -> str:
    if args.action in ("create", "edit") or (args.action == "patch" and args.file_path in (None, "", SKILL_FILE, main)):
        return main
    steps = split(args.file_path or "")
    if len(steps) < 2 or steps[0] not in SUPPORTING or not all(re.fullmatch(r"\w[\w .-]*", step) for step in steps):
        raise ZooError(f"file_path is a plain path beneath {', '.join(SUPPORTING)}, such as references/api.md")
    return "/".join(steps)


def _text(args: Manage, old: bytes | None) -> str | None:
    if args.action != "patch":
        return {"remove_file": None, "write_file": args.file_content}.get(args.action, args.content)
    text, sought = plain_lines(to_text(old or b"")), plain_lines(args.old_string or "")
    count = text.count(sought) if sought else 0
    if not count or (count > 1 and not args.replace_all):
        raise ZooError(f"old_string has {count} matches; copy it exactly and with enough around it, or replace_all")
    return text.replace(sought, args.new_string or "")


def _check(name: str, text: str, folder: Folder, path: str) -> None:
    skill = parse_skill(plain_lines(text), folder, path)
    if skill.name != name or not skill.description:
        raise ZooError(f"{SKILL_FILE} must start with the lines ---, name: {name}, description: WHEN TO USE IT, ---")


def _bounded(change: Change) -> Change:
    is_too_large = any(len(new or b"") > MAX_FILE_BYTES for _, new in change.files.values())
    if is_too_large or sum(map(len, change.diff())) > MAX_DIFF_CHARS:
        raise ZooError("that is more than the operator can read at once; make it in smaller steps")
    return change


def _diff(path: str, old: bytes | None, new: bytes | None) -> Iterator[str]:
    if new is None:  # What goes needs no reading, and may be no text.
        yield from (f"--- {path}", "+++ /dev/null", f"(all of its {len(old or b''):,} bytes)")
        return
    before, after = (to_text(side or b"", "replace").replace("\r\n", "\n") for side in (old, new))
    yield from (f"--- {'/dev/null' if old is None else path}", f"+++ {path}")
    yield from hunks(before, after)
