"""Finds a soul's skills, for the `skills` capability and for the list in each prompt."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass

from bridges.dataspace.service import Publisher
from bridges.dataspace.space import Fact
from bridges.files.messages import PAGE_CHARS
from bridges.host.paths import Roots
from bridges.host.sandboxes import Mount
from bridges.skills.capability import Library, Listed
from bridges.skills.directory import MAX_FILE_BYTES, SKILL_FILE, Skill, SkillDirectory, named
from bridges.skills.own import Change, Manage, plan
from zoolib.folder import Folder, split
from zoolib.front_matter import FRONT_MATTER

MAX_LISTING_CHARS = 6000
MAX_FILES_LISTED = 50


@dataclass(eq=False)
class SkillLibrary(Library, Publisher):
    roots: Roots
    off: Callable[[str], Collection[str]]  # The skills that are turned off for a soul.

    def __post_init__(self) -> None:
        self._common = {
            "/skills/shared": SkillDirectory(self.roots.skills / "souls/_shared"),
            "/skills/fleet": SkillDirectory(self.roots.fleet_skills),
        }
        self._own: dict[str, SkillDirectory] = {}

    def mounts(self, soul: str) -> list[Mount]:
        """Return the mounts by which a shell's sandbox shows the skills that this soul may read."""
        return [
            Mount(self.roots.fleet_skills, "/skills/fleet"),
            Mount(self.roots.skills, "/skills/shared", beneath="souls/_shared"),
            Mount(self.roots.hermes_home(soul), "/skills/own", beneath="skills"),
        ]

    def has_skills(self) -> bool:
        return any(directory.skills for directory in (*self._common.values(), *list(self._own.values())))

    def listing(self, soul: str, held: Collection[str]) -> str:
        """List the skills for the system prompt: with descriptions, and past a limit by name alone. It blocks."""
        if "skills" not in held or not (skills := self._on(soul)):
            return ""
        lines, room = [], MAX_LISTING_CHARS
        for skill, _ in skills.values():
            line = f"- {skill.name}: {skill.description}{_lack(skill, held)}"
            lines.append(line if (room := room - len(line)) > 0 else f"- {skill.name}")
        return "\n".join(["## Skills", "When one fits the task, read it first with skill_view.", *lines])

    def view(self, soul: str, held: Collection[str], name: str, path: str, offset: int) -> str:
        skills = self._on(soul)
        skill, mount = skills[named(name, {name: skill for name, (skill, _) in skills.items()}).name]
        file = "/".join([skill.path, *split(path)]) if split(path) else skill.file
        text = skill.folder.read_text(file, MAX_FILE_BYTES)
        if not split(path):
            place = f"{mount}/{skill.path}"
            text = FRONT_MATTER.sub("", text).replace("${HERMES_SKILL_DIR}", place).strip()
            text += _contents(skill.folder, skill.path, place) + _lack(skill, held)
        end = offset + PAGE_CHARS
        return text[offset:end] + (f"\n[read on with offset={end}]" if len(text) > end else "")

    def index(self, soul: str, held: Collection[str]) -> list[Listed]:
        return [
            {
                "name": name,
                "description": skill.description + _lack(skill, held),
                "category": skill.path.rpartition("/")[0],
                "own": mount not in self._common,
            }
            for name, (skill, mount) in self._on(soul).items()
        ]

    def own_names(self, soul: str) -> set[str]:
        return {name for name, (_, mount) in self._skills(soul).items() if mount not in self._common}

    def plan(self, soul: str, args: Manage) -> Change:
        return plan(self.roots.hermes_home(soul) / "skills", self._skills(None), args)

    async def published(self) -> list[Fact]:
        skills = await asyncio.to_thread(self._skills, None)
        return [{"kind": "skill", **skill.as_json()} for skill, _ in skills.values()]

    def _on(self, soul: str) -> dict[str, tuple[Skill, str]]:
        off = self.off(soul)
        return {name: found for name, found in self._skills(soul).items() if not found[0].is_among(off)}

    def _skills(self, soul: str | None) -> dict[str, tuple[Skill, str]]:
        directories = dict(self._common)
        if soul:
            if soul not in self._own:
                self._own[soul] = SkillDirectory(self.roots.hermes_home(soul) / "skills")
            directories["/skills/own"] = self._own[soul]
        return {
            name: (s, mount)
            for mount, directory in directories.items()
            for name, s in directory.refresh().skills.items()
        }


def _lack(skill: Skill, held: Collection[str]) -> str:
    lacking = [cap for cap in skill.needs if cap not in held]
    return f" (It needs {', '.join(lacking)}, which you do not hold.)" if lacking else ""


def _contents(folder: Folder, path: str, place: str) -> str:
    files = [entry.path.removeprefix(f"{path}/") for entry in folder.walk(path)]
    others = [file for file in files if file.upper() != SKILL_FILE.upper()][:MAX_FILES_LISTED]
    return f"\n\nIts other files, which a command finds in {place}: {', '.join(others)}." if others else ""
