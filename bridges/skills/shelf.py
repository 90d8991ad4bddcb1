"""The skills that each soul has, and the paths at which its commands find them."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from bridges.host.paths import Roots
from bridges.host.sandboxes import HERMES_SKILLS, Mount
from bridges.skills.directory import Skill, SkillDirectory

MAX_HERMES_PATHS = 200


@dataclass(frozen=True)
class Placed:
    skill: Skill
    root: Mount  # The folder of skills that it lies in.
    owner: str  # The soul whose own it is, if any.

    @property
    def directory(self) -> str:
        return f"{self.root.target}/{self.skill.path}"

    def mounted_at(self, target: str) -> Mount:
        return Mount(self.root.source, target, beneath=f"{self.root.beneath}/{self.skill.path}".lstrip("/"))


class Shelves:
    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self.directories: dict[Mount, SkillDirectory] = {}  # All that have been looked at.

    def of(self, soul: str | None) -> dict[str, Placed]:
        """Give a soul's skills, or those that all souls have. A later folder hides an earlier's. It blocks."""
        found: dict[str, Placed] = {}
        for root, owner in zip(self.folders(soul), ("", "", soul or ""), strict=False):
            found |= {name: Placed(s, root, owner) for name, s in self.directory(root).refresh().skills.items()}
        return found

    def directory(self, root: Mount) -> SkillDirectory:
        return self.directories.setdefault(root, SkillDirectory(root.source / root.beneath))

    def folders(self, soul: str | None) -> list[Mount]:
        return [
            Mount(self._roots.skills, "/skills/shared", beneath="souls/_shared"),
            Mount(self._roots.fleet_skills, "/skills/fleet"),
            *([Mount(self._roots.hermes_home(soul), "/skills/own", beneath="skills")] if soul else []),
        ]


def hermes_paths(skills: Collection[Placed], scaffolds: Path) -> list[Mount]:
    """Show skills beneath `~/.hermes/skills` too, where published texts and scripts look for them.

    A text names the category that its skill was published in, and the skill may lie in another here. So a skill shows
    at each path by which any text names its folder, and one with scripts also at its own. It blocks.
    """
    by_folder = {each.skill.path.rpartition("/")[2]: each for each in skills}
    by_path, shown = {each.skill.path: each for each in skills}, dict[str, Placed]()
    for steps in (path.split("/") for each in skills for path in each.skill.wants.paths):
        for end in range(len(steps), 0, -1):
            if steps[end - 1] in by_folder and "scripts" not in steps[:end]:
                path = "/".join(steps[:end])
                shown.setdefault(path, by_path.get(path, by_folder[steps[end - 1]]))
                break
    for path, each in by_path.items():
        if (each.skill.folder.root / path / "scripts").is_dir():
            shown.setdefault(path, each)
    shown = dict(list(shown.items())[:MAX_HERMES_PATHS])
    mounts: dict[str, Mount] = {}
    for path, each in sorted(shown.items(), reverse=True):  # Inner ones first.
        # No mount can be put into a read-only one that lacks its folder. So the inner skill wins.
        inner = [other for other in mounts if other.startswith(f"{path}/")]
        if all(shown[other].directory == each.directory + other.removeprefix(path) for other in inner):
            mounts = {other: mount for other, mount in mounts.items() if other not in inner}
            mounts[path] = each.mounted_at(f"~/{HERMES_SKILLS}/{path}")
    if not mounts:
        return []
    # Their mount points lie in a read-only tree of empty folders. In a home they would count as what a soul has kept.
    scaffold = hashlib.sha256("\0".join(mounts).encode()).hexdigest()[:16]
    for path in mounts:
        (scaffolds / scaffold / path).mkdir(parents=True, exist_ok=True)
    return [Mount(scaffolds, f"~/{HERMES_SKILLS}", beneath=scaffold), *mounts.values()]
