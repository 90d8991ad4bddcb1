"""Finds and reads the skills on disk: folders that hold a SKILL.md, laid out as Hermes lays them out."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from bridges.declare import capabilities
from zoolib.errors import ZooError, suggestion
from zoolib.folder import Folder, is_misnamed
from zoolib.front_matter import FRONT_MATTER, OPENING
from zoolib.text import check_plain, one_line, visible

SKILL_FILE = "SKILL.md"
MAX_FILE_BYTES = 256 << 10
MAX_DEPTH = 4
MAX_FOLDERS = 2000
NAME = re.compile(r"\w[\w .-]{0,63}")


class SkillInfo(TypedDict):
    name: str
    description: str
    needs: dict[str, object]


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    needs: dict[str, object]  # Each capability, and the scope that it asks for or True.
    folder: Folder
    path: str  # Within `folder`.

    def as_json(self) -> SkillInfo:
        return {"name": self.name, "description": self.description, "needs": self.needs}


def read_skill(folder: Folder, path: str, fallback_name: str) -> Skill:
    return parse_skill(folder.read_text(os.path.join(path, SKILL_FILE), MAX_FILE_BYTES), folder, path, fallback_name)


def parse_skill(text: str, folder: Folder, path: str, fallback_name: str) -> Skill:
    front = _front_matter(text)
    name, description = (front.get(key) for key in ("name", "description"))
    name = (str(name).strip() if type(name) in (str, int) else "") or fallback_name
    if not NAME.fullmatch(name):
        raise ZooError(f"{one_line(name, 70)!r} cannot name a skill; use up to 64 letters, digits and hyphens")
    about = one_line(description, 200) if isinstance(description, str) else ""
    return Skill(name, about, _needs(front.get("capabilities")), folder, path)


class SkillDirectory:
    """The skills beneath one folder. It looks again only when a folder or a SKILL.md there has changed."""

    def __init__(self, root: Path) -> None:
        self._folder = Folder(root)
        self._seen: Mapping[str, object] = {str(root): "never"}
        self.skills: dict[str, Skill] = {}
        self.faults: dict[str, str] = {}

    def refresh(self) -> "SkillDirectory":
        if all(_mark(path) == mark for path, mark in self._seen.items()):
            return self
        seen: dict[str, object] = {}
        skills: dict[str, Skill] = {}
        faults: dict[str, str] = {}
        for path in self._find("", seen, faults):
            try:
                skill = read_skill(self._folder, path, os.path.basename(path))
                if skills.setdefault(skill.name, skill) is not skill:
                    raise ZooError(f"{skills[skill.name].path} has the name {skill.name!r} already; rename one")
            except ZooError as error:
                faults[str(self._folder.root / path)] = str(error)
        self.skills, self.faults, self._seen = skills, faults, seen
        return self

    def _find(self, path: str, seen: dict[str, object], faults: dict[str, str]) -> Iterator[str]:
        place = str(self._folder.root / path)
        seen[place] = _mark(place)
        try:
            entries = self._folder.entries(path)
        except ZooError:
            return
        if path and any(entry.path == f"{path}/{SKILL_FILE}" for entry in entries):
            seen[f"{place}/{SKILL_FILE}"] = _mark(f"{place}/{SKILL_FILE}")
            yield path
            return
        for entry in entries:
            is_plain = visible(entry.path) == entry.path and "/." not in f"/{entry.path}"
            if not (entry.is_dir and is_plain):
                if path and is_misnamed(name := os.path.basename(entry.path), SKILL_FILE):
                    faults[place] = f"rename {name} to {SKILL_FILE}"
            elif entry.path.count("/") >= MAX_DEPTH:
                faults[place] = f"no skill is looked for more than {MAX_DEPTH} folders deep; move it up"
            elif len(seen) >= MAX_FOLDERS:
                faults[str(self._folder.root)] = f"only {MAX_FOLDERS:,} folders and skills are looked at; remove some"
            else:
                yield from self._find(entry.path, seen, faults)


def _mark(path: str) -> tuple[int, int] | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_ctime_ns, info.st_size


def _front_matter(text: str) -> dict[str, object]:
    from zoolib.yaml_text import parse_yaml  # Only a Zoo with skills pays for it.

    found = FRONT_MATTER.match(text)
    if not found and re.match(rf"{OPENING.pattern}\w+:", text):
        raise ZooError(f"the front matter of {SKILL_FILE} has no end; close it with a line of ---")
    block = found[1] if found else ""
    try:
        front = parse_yaml("\n" * text.count("\n", 0, found.start(1) if found else 0) + block)  # Keeps line numbers.
    except ZooError as error:
        if re.search(r"^capabilities\s*:", block, re.MULTILINE | re.IGNORECASE):
            raise ZooError(f"the front matter of {SKILL_FILE} is {error}") from None
        # Hermes forgives this too. The usual cause is a colon in a description.
        front = dict(re.findall(r"^(name|description):[ \t]*(.*)", block, re.MULTILINE | re.IGNORECASE))
    return {str(key).lower(): value for key, value in front.items()} if isinstance(front, dict) else {}


def _needs(declared: object) -> dict[str, object]:
    names = re.findall(r"[^\s,]+", declared) if isinstance(declared, str) else declared or []
    needs = dict.fromkeys(map(str, names), True) if isinstance(names, list) else names
    if not isinstance(needs, dict):
        raise ZooError("`capabilities` must be a list such as [shell], or a table such as {web: [example.org]}")
    check_plain(needs)
    needs = {name.lower(): scope for name, scope in needs.items()}
    if unknown := needs.keys() - capabilities().keys():
        name = min(unknown)
        raise ZooError(f"it needs {name[:40]!r}, which is no capability. {suggestion(name[:40], capabilities())}")
    return {name: scope for name, scope in needs.items() if scope is not False}
