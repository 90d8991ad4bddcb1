"""Sorts the files of a profile into those that are copied, those that are read, and those that stay."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bridges.host import persona
from bridges.skills.directory import SKILL_FILE, Skill, SkillDirectory
from prime.home.furnish import IDENTITY_FILES
from zoolib.errors import ZooError
from zoolib.folder import Folder

MAX_DEPTH = 32
_COPIED = re.compile(r"(memories|self-improving|skills|scripts)/.+|hooks/[^/]+\.ya?ml", re.DOTALL)
_ENTERED = ("memories", "self-improving", "skills", "scripts", "hooks", "cron")
_LITTER = re.compile(
    r"\..*|__pycache__|node_modules|venv|.*\.md\.lock"
    r"|/(.*\.(lock|pid|log)|.*\.bak.*|logs|.*cache.*|.*-wal|.*-shm|hermes-agent|bin)"  # At the top alone.
)
_REASONS = {
    "sessions": "conversations stay with Hermes",
    "state.db": "conversations stay with Hermes",
    "cron": "the results of earlier runs stay with Hermes",
    "auth.json": "only the model's API keys carry over; sign-ins stay with Hermes, so see `zoo model login`",
    "mcp-tokens": "sign-ins stay with Hermes; see `zoo mcp login`",
    "plugins": "a soul loads no plugins",
    "hooks": "only event hooks in YAML carry over, not handlers in Python",
    **dict.fromkeys(("pairing", "platforms"), "at most your own account is paired; see `zoo gateway pair`"),
}
UNUSED = "the Zoo has no use for it"


class Source(NamedTuple):
    folder: Folder
    path: str
    mode: int


class Left(dict[str, str]):
    """What does not carry over, and why."""

    @contextmanager
    def leaving(self, what: str) -> Iterator[None]:
        """Note a failure of the block as a reason for leaving `what`, so that one bad file costs only itself."""
        try:
            yield
        except ZooError as error:
            self[what] = str(error)


@dataclass
class Tree:
    place: Path
    left: Left
    copied: dict[str, Source] = field(default_factory=dict)  # By its path in the soul's folder.
    present: set[str] = field(default_factory=set)  # Of those that are read.

    @cached_property
    def _skills(self) -> dict[str, Skill]:
        return SkillDirectory(self.place / "skills").refresh().skills

    def sort(self, read: Collection[str]) -> None:
        for path, source in self._walk(Folder(self.place), "", "", read):
            if path in read:
                self.present.add(path)
            elif path in IDENTITY_FILES:
                with self.left.leaving(path):  # One that cannot go into a prompt would fail every turn.
                    source.folder.read_text(source.path, persona.MAX_FILE_BYTES)
                    self.copied[path] = source
            elif stat.S_ISREG(source.mode) and _COPIED.fullmatch(path):
                self.copied[path] = source
            else:
                self.left[path] = _REASONS.get(path.split("/")[0], UNUSED)

    def add_skills(self, place: Path) -> None:
        """Copy the skills of one of Hermes' `external_dirs`. As there, the profile's own go before them."""
        if not place.is_dir():
            raise ZooError("there is no such folder")
        found = SkillDirectory(place, may_be_a_skill=True).refresh()
        self.left |= found.faults
        for name, skill in found.skills.items():
            if name in self._skills or any(path.startswith(f"skills/{name}/") for path in self.copied):
                self.left[str(place / skill.path)] = "the profile has a skill of that name"
            elif not any(other.holds(skill) for other in found.skills.values()):  # Else it comes with that one.
                self.copied |= dict(self._walk(Folder(place / skill.path), "", f"skills/{name}/", ()))

    def _is_litter(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if not (_LITTER.fullmatch(name) or (not folder and _LITTER.fullmatch(f"/{name}"))):
            return False
        return not any(f"skills/{skill.file}".startswith(f"{path}/") for skill in self._skills.values())

    def _walk(self, folder: Folder, path: str, prefix: str, read: Collection[str]) -> Iterator[tuple[str, Source]]:
        """Yield each file, and each folder that is not entered. `prefix` is where `folder` lies in the profile."""
        for name in sorted(folder.names(path)):
            child = f"{path}/{name}".lstrip("/")
            shown = prefix + child
            if shown not in read and self._is_litter(shown):
                self.left[shown] = "it is hidden, or a log, a cache, a lock, a backup or an installed program"
                continue
            with self.left.leaving(shown):
                mode = folder.stat(child).st_mode
                if shown.count("/") >= MAX_DEPTH:
                    raise ZooError(f"it lies more than {MAX_DEPTH} folders deep")
                if stat.S_ISDIR(mode) and (shown in _ENTERED or _COPIED.fullmatch(shown)):
                    yield from self._walk(folder, child, prefix, read)
                elif stat.S_ISDIR(mode) or stat.S_ISREG(mode) or shown in read:
                    yield shown, Source(folder, child, mode)
                elif not prefix and shown.startswith("skills/") and os.path.isfile(folder.root / child / SKILL_FILE):
                    yield from self._walk(Folder((folder.root / child).resolve()), "", f"{shown}/", ())
                else:
                    raise ZooError("it is a link or a special file; copy what it points to by hand")
