"""Copies a skill into `fleet-skills/`, from a folder or a git repository. It runs nothing of the skill's."""

import os
import re
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from bridges.skills.directory import SKILL_FILE, STAGE, Skill, SkillDirectory, is_shut, named
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder
from zoolib.text import one_line

MAX_FILES = 2000
MAX_BYTES = 50 << 20
CLONE_SECONDS = 120
_GIT_URL = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")


def install(source: str, fleet_skills: Path, *, replace: bool) -> list[Skill]:
    """Install all the skills at or beneath `source`. One that lies in another stays there."""
    with tempfile.TemporaryDirectory(prefix="zoo-skill-") as scratch:
        root = _clone(source, Path(scratch)) if _GIT_URL.fullmatch(source) else Path(source).expanduser().resolve()
        skills = _skills_in(root.parent if root.is_file() and root.name.upper() == SKILL_FILE.upper() else root, source)
        present = SkillDirectory(fleet_skills).refresh().skills
        outer = [skill for skill in skills if not any(other.holds(skill) for other in skills)]
        places = [fleet_skills / (present[s.name].path if s.name in present else s.name) for s in outer]
        for skill, place in zip(outer, places, strict=True):
            brought = {each.name for each in skills if each is skill or skill.holds(each)}
            within = f"{place.relative_to(fleet_skills)}/"
            for other in present.values():
                is_there = other.file.startswith(within)
                if is_there and other.name not in brought:
                    raise UsageError(f"{place} holds the skill {other.name}; rename that folder, or {skill.name}")
                if other.name in brought and not is_there:
                    raise UsageError(f"{skill.name} brings its own {other.name}; first `zoo skills remove` yours")
            if os.path.lexists(place) and not replace:
                raise UsageError(f"{place} is there already; add --replace to take its place")
        for skill, place in zip(outer, places, strict=True):
            _copy(skill, fleet_skills, place)
    return skills


def remove(name: str, fleet_skills: Path) -> None:
    present = SkillDirectory(fleet_skills).refresh().skills
    try:
        skill = named(name, present)
    except UsageError as error:
        raise UsageError(f"{fleet_skills}: {error} `zoo skills off` turns off one that lies elsewhere.") from None
    if inner := [other.name for other in present.values() if skill.holds(other)]:
        raise UsageError(f"{skill.name} holds the skill {inner[0]}; remove that first, or use `zoo skills off`")
    shutil.rmtree(fleet_skills / skill.path)


def _skills_in(root: Path, source: str) -> list[Skill]:
    directory = SkillDirectory(root, may_be_a_skill=True).refresh()
    is_one = any(not skill.path for skill in directory.skills.values())
    for path, fault in directory.faults.items():
        # Other folders may be code.
        is_skill = (is_shut(path) or Path(path, SKILL_FILE).exists()) and not os.path.islink(path)
        if not directory.skills or (not is_one and (is_skill or Path(path) == root)):
            where = "" if Path(path) == root else f"{os.path.relpath(path, root)} in "
            raise UsageError(f"{where}{source}: {fault}")
    if not directory.skills:
        raise UsageError(f"{source} holds no {SKILL_FILE}; name a skill's folder or a git URL")
    return list(directory.skills.values())


def _clone(url: str, scratch: Path) -> Path:
    name = re.sub(r"[^\w-]", "-", re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git")) or "skill"
    command = ["git", "-c", "core.hooksPath=/dev/null", "clone", "-q", "--depth=1", "--", url, str(scratch / name)]
    environment = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, timeout=CLONE_SECONDS, check=False)
    except FileNotFoundError:
        raise ZooError("git is not installed; install it, or name a folder") from None
    except subprocess.TimeoutExpired:
        raise ZooError(f"git did not finish within {CLONE_SECONDS} s") from None
    if done.returncode:
        raise ZooError(f"git could not clone that: {one_line(done.stderr.decode(errors='replace'), 300)}")
    return scratch / name


def _copy(skill: Skill, fleet_skills: Path, place: Path) -> None:
    """Copy a skill's regular files into a hidden folder and then rename it, so that no soul sees half a skill."""
    entries = [entry for entry in skill.folder.walk(skill.path) if "/.git/" not in f"/{entry.path}"]
    if len(entries) > MAX_FILES or sum(entry.size for entry in entries) > MAX_BYTES:
        raise UsageError(f"{skill.name} is too large; a skill may have {MAX_FILES:,} files and {MAX_BYTES >> 20} MiB")
    stage = fleet_skills / f"{STAGE}{secrets.token_hex(4)}"
    (stage / "new").mkdir(parents=True)
    try:
        for entry in entries:
            mode = 0o755 if skill.folder.stat(entry.path).st_mode & 0o100 else 0o644
            data = skill.folder.read(entry.path, MAX_BYTES)
            Folder(stage / "new", mode).write(entry.path.removeprefix(skill.path).lstrip("/"), data, sync=False)
        if os.path.lexists(place):
            place.rename(stage / "old")
        (stage / "new").rename(place)
    finally:
        shutil.rmtree(stage)
