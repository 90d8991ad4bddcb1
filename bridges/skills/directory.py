"""Finds and reads the skills on disk: folders that hold a SKILL.md, laid out as Hermes lays them out."""

import os
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from bridges.declare import capabilities
from bridges.skills.wants import Wants, read_wants
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.folder import Folder, is_misnamed
from zoolib.front_matter import FRONT_MATTER, OPENING
from zoolib.text import check_plain, one_line, visible

SKILL_FILE = "SKILL.md"
MAX_FILE_BYTES = 256 << 10
MAX_DEPTH = 16
MAX_FOLDERS = 5000
STAGE = ".adding-"  # Starts the name of a folder in which a skill is being put together.
NAME = re.compile(r"\w[\w .:,+&#@()'-]{0,63}")
_PLAIN_FIELD = re.compile(r"^(name|description):[ \t]*(.*)", re.MULTILINE | re.IGNORECASE)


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
    file: str  # Its SKILL.md, within `folder`.
    wants: Wants

    @property
    def path(self) -> str:
        return os.path.dirname(self.file)

    def is_among(self, names: Collection[str]) -> bool:
        """Whether one of these means the skill: its name, its folder's name or its path, in any letter case."""
        own = {self.name, os.path.basename(self.path), self.path, self.path.replace("/", ":")}
        return not {name.casefold() for name in own}.isdisjoint(name.strip().casefold() for name in names)

    def holds(self, other: "Skill") -> bool:
        return other.file != self.file and other.file.startswith(self.file[: self.file.rfind("/") + 1])

    def as_json(self) -> SkillInfo:
        return {"name": self.name, "description": self.description, "needs": self.needs}


def named(name: str, skills: Mapping[str, Skill]) -> Skill:
    """Find a skill by any name that Hermes would take for it."""
    fitting = [skills[name]] if name in skills else [skill for skill in skills.values() if skill.is_among([name])]
    if not fitting:
        raise UsageError(f"there is no skill {name[:64]!r}. {suggestion(name[:64], skills)}".strip())
    if len(fitting) > 1:
        raise UsageError(f"{name!r} could mean {' or '.join(skill.name for skill in fitting)}; name one of them")
    return fitting[0]


def is_shut(path: str) -> bool:
    return os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK)


def read_skill(folder: Folder, file: str) -> Skill:
    return parse_skill(folder.read_text(file, MAX_FILE_BYTES), folder, file)


def parse_skill(text: str, folder: Folder, file: str) -> Skill:
    front = _front_matter(text)
    name, description = (front.get(key) for key in ("name", "description"))
    name = (str(name).strip() if type(name) in (str, int) else "") or (folder.root / file).parent.name
    if not NAME.fullmatch(name):
        raise ZooError(f"{one_line(name, 70)!r} cannot name a skill; use up to 64 letters, digits and hyphens")
    about = one_line(description, 200) if isinstance(description, str) else ""
    return Skill(name, about, _needs(front.get("capabilities")), folder, file, read_wants(front, text))


class SkillDirectory:
    """The skills beneath one folder. It looks again only when a folder or a SKILL.md there has changed."""

    def __init__(self, root: Path, *, may_be_a_skill: bool = False) -> None:
        self.root, self._folder, self._may_be_a_skill = root, Folder(root), may_be_a_skill
        self._known: tuple[Mapping[str, object], list[Skill]] = {str(root): "never"}, []  # Marks, and what was read.
        self.skills: dict[str, Skill] = {}
        self.faults: dict[str, str] = {}

    def refresh(self) -> "SkillDirectory":
        if all(_mark(path) == mark for path, mark in self._known[0].items()):
            return self
        seen: dict[str, object] = {}
        skills: dict[str, Skill] = {}
        faults: dict[str, str] = {}
        files, (before, known) = list(self._find(seen, faults)), self._known
        unchanged = {s.file: s for s in known if before[place := str(self.root / s.file)] == seen.get(place)}
        for file in sorted(files, key=lambda file: (_is_hidden(file), file.split("/")[:-1])):
            try:
                skill = unchanged.get(file) or read_skill(self._folder, file)
                if skills.setdefault(skill.name, skill) is not skill and not _is_hidden(file):  # Else a mere copy.
                    raise ZooError(f"{skills[skill.name].path} has the name {skill.name!r} already; rename one")
            except ZooError as error:
                faults[str((self._folder.root / file).parent)] = str(error)
        self.skills, self.faults, self._known = skills, faults, (seen, list(skills.values()))
        return self

    def _find(self, seen: dict[str, object], faults: dict[str, str]) -> Iterator[str]:
        """Yield each SKILL.md by Hermes' rules, level by level, so that one huge folder cannot hide its neighbours."""
        from agent.skill_utils import EXCLUDED_SKILL_DIRS, SKILL_SUPPORT_DIRS

        waiting = deque([""])
        while waiting and len(seen) < MAX_FOLDERS:
            place = str(self._folder.root / (path := waiting.popleft()))
            seen[place] = _mark(place)
            try:
                names, entries = self._folder.names(path), self._folder.entries(path)
            except ZooError:
                if is_shut(place) and path != "lost+found":
                    faults[place] = "the folder cannot be read; check its owner and its mode"
                continue
            file = min((name for name in names if name.lower() == SKILL_FILE.lower()), default=None)
            if file and (path or self._may_be_a_skill):
                seen[str(Path(place, file))] = _mark(f"{place}/{file}")
                yield os.path.join(path, file)
            elif file:
                faults[place] = f"move {file} into a folder of its own, with the files that belong to it"
            elif misnamed := [name for name in names if is_misnamed(name, SKILL_FILE)]:
                faults[place] = f"rename {misnamed[0]} to {SKILL_FILE}"
            closed = EXCLUDED_SKILL_DIRS | SKILL_SUPPORT_DIRS if file else EXCLUDED_SKILL_DIRS
            real = {os.path.basename(entry.path): entry for entry in entries}
            for name in sorted(name for name in names if name not in closed and not name.startswith(STAGE)):
                if name not in real:
                    if os.path.isdir(link := f"{place}/{name}") and (not file or Path(link, SKILL_FILE).exists()):
                        faults[link] = "no link is followed; `zoo skills add` copies the folder that it leads to"
                elif real[name].is_dir and path.count("/") + 1 >= MAX_DEPTH:
                    faults[place] = f"no skill is looked for more than {MAX_DEPTH} folders deep; move it up"
                elif real[name].is_dir and visible(name) == name:
                    waiting.append(real[name].path)
        if waiting:
            faults[str(self._folder.root)] = f"only {MAX_FOLDERS:,} folders and skills are looked at; remove some"


def _is_hidden(path: str) -> bool:
    return "/." in f"/{path}"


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
        front = dict(_PLAIN_FIELD.findall(block))
        with suppress(ZooError):
            front = rest | front if isinstance(rest := parse_yaml(_PLAIN_FIELD.sub("", block)), dict) else front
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
