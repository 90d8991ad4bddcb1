"""Finds a soul's skills, for the `skills` capability and for the list in each prompt."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from bridges.dataspace.service import Publisher
from bridges.dataspace.space import Fact
from bridges.files.messages import PAGE_CHARS
from bridges.host.paths import Roots
from bridges.host.sandboxes import Mount
from bridges.run import Run
from bridges.skills import fit
from bridges.skills.capability import Library, Listed, View
from bridges.skills.directory import MAX_FILE_BYTES, named
from bridges.skills.own import Change, Manage, plan
from bridges.skills.shelf import Placed, Shelves, hermes_paths
from zoolib.errors import ZooError
from zoolib.folder import split
from zoolib.front_matter import FRONT_MATTER

MAX_LISTING_CHARS = 6000
MAX_FILES_LISTED = 50
_FOR_ITS_FOLDER = ("${HERMES_SKILL_DIR}", "${CLAUDE_SKILL_DIR}", "{baseDir}")


@dataclass(eq=False)
class SkillLibrary(Library, Publisher):
    roots: Roots
    off: Callable[[str], Collection[str]]  # The skills that are turned off for a soul.
    supplies: Callable[[str], fit.Supplies] = fit.Supplies
    scaffolds: Path | None = None  # For `hermes_paths`.

    def __post_init__(self) -> None:
        self._shelves = Shelves(self.roots)

    def mounts(self, soul: str) -> list[Mount]:
        """Return the mounts by which a shell's sandbox shows the skills that this soul may read. It blocks."""
        more = hermes_paths(self._on(soul).values(), self.scaffolds) if self.scaffolds else []
        return [*self._shelves.folders(soul), *more]

    def is_on(self, soul: str, name: str) -> bool:
        """Whether `skill_view` would give the soul this skill. It blocks."""
        try:
            return bool(self._find(soul, name))
        except ZooError:
            return False

    def listing(self, soul: str, held: Collection[str]) -> str:
        """List the skills for the system prompt: with descriptions, and past a limit by name alone. It blocks."""
        if "skills" not in held or not (skills := self.index(soul, held)):
            return ""
        lines, room = [], MAX_LISTING_CHARS
        for skill in skills:
            line = f"- {skill['name']}: {skill['description']}"
            lines.append(line if (room := room - len(line)) > 0 else f"- {skill['name']}")
        return "\n".join(["## Skills", "When one fits the task, read it first with skill_view.", *lines])

    def view(self, run: Run, caps: Mapping[str, Any], args: View) -> str:
        found = self._find(run.soul, args.name)
        skill, steps = found.skill, split(args.file_path.removeprefix(f"{found.directory}/"))
        text = skill.folder.read_text("/".join([skill.path, *steps]) if steps else skill.file, MAX_FILE_BYTES)
        if not steps:
            text = FRONT_MATTER.sub("", text).replace("${HERMES_SESSION_ID}", run.thread).strip()
            for variable in _FOR_ITS_FOLDER:
                text = text.replace(variable, found.directory)
            text += _contents(found) + _note(fit.lacks(skill, replace(self.supplies(run.soul), caps=caps)))
        end = args.offset + PAGE_CHARS
        return text[args.offset : end] + (f"\n[read on with offset={end}]" if len(text) > end else "")

    def index(self, soul: str, held: Collection[str]) -> list[Listed]:
        return [
            {
                "name": name,
                "description": each.skill.description,
                "category": each.skill.path.rpartition("/")[0],
                "own": bool(each.owner),
            }
            for name, each in self._on(soul).items()
            if fit.is_offered(each.skill, held)
        ]

    def own_names(self, soul: str) -> set[str]:
        return {name for name, each in self._shelves.of(soul).items() if each.owner}

    def plan(self, soul: str, args: Manage) -> Change:
        return plan(self._shelves.directory(self._shelves.folders(soul)[-1]), self._shelves.of(None), args)

    async def published(self) -> list[Fact]:
        skills = await asyncio.to_thread(self._shelves.of, None)
        return [{"kind": "skill", **each.skill.as_json()} for each in skills.values()]

    def _on(self, soul: str) -> dict[str, Placed]:
        off = self.off(soul)
        return {name: each for name, each in self._shelves.of(soul).items() if not each.skill.is_among(off)}

    def _find(self, soul: str, name: str) -> Placed:
        """Find a skill that is on. As in Hermes, one that is not offered can still be asked for by name."""
        skills = self._on(soul)
        skill = named(name, {name: each.skill for name, each in skills.items()})
        if not skill.wants.is_for_linux:
            raise ZooError(f"the skill {skill.name} is not for Linux")
        return skills[skill.name]


def _note(lacks: list[fit.Lack]) -> str:
    """Tell the model what it cannot supply by itself. It may install a program."""
    lines = [f"- the {each['kind']} {each['name']}: {each['fix']}" for each in lacks if each["kind"] != "program"]
    opening = "You lack these. If the task needs one, give the operator its command, and never ask for a secret itself."
    return "\n".join(["", "", opening, *lines]) if lines else ""


def _contents(found: Placed) -> str:
    skill = found.skill
    files = (
        entry.path for entry in skill.folder.walk(skill.path) if entry.path != skill.file and "/.git/" not in entry.path
    )
    others = [file.removeprefix(f"{skill.path}/") for file in islice(files, MAX_FILES_LISTED)]
    where = f"Its folder, where its relative paths start, is {found.directory} to a command, and read-only."
    return f"\n\n{where} Its other files, which skill_view reads too: {', '.join(others)}." if others else ""
