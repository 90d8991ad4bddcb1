"""Checks of what the operator writes for the souls: identity files, duties, memories, skills and lessons."""

import ast
import warnings

from bridges.host.paths import Roots
from bridges.host.persona import persona, standing_orders
from bridges.learning.ledger import Ledger
from bridges.memory import store as memories
from bridges.skills.directory import SKILL_FILE, SkillDirectory
from prime.doctor.examine import Findings
from prime.home.furnish import IDENTITY_FILES
from prime.settings.schema import Settings
from zoolib.errors import ZooError
from zoolib.folder import Folder, Missing, is_misnamed

MAX_DUTY_BYTES = 16 << 20


def _identity(settings: Settings, roots: Roots) -> Findings:
    for soul in settings.fleet:
        try:
            persona(roots, soul, is_scheduled=True)
            standing_orders(roots, soul)
        except ZooError as error:
            yield "fault", f"{soul} can take no turn: {error} (in {roots.hermes_home(soul)})"


def _duties(settings: Settings, roots: Roots) -> Findings:
    for soul in settings.fleet:
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(Folder(roots.hermes_home(soul)).read_text("duty.py", MAX_DUTY_BYTES), "duty.py")
        except Missing:
            continue
        except (SyntaxError, ValueError, ZooError) as error:
            yield "fault", f"each run of {soul} fails: {error} (in {roots.hermes_home(soul)})"


def _skills(settings: Settings, roots: Roots) -> Findings:
    own = (roots.hermes_home(soul) / "skills" for soul in settings.fleet)
    for root in (roots.skills / "souls/_shared", roots.fleet_skills, *own):
        for path, fault in SkillDirectory(root).refresh().faults.items():
            yield "warning", f"{path} is passed over: {fault}"


def _names(settings: Settings, roots: Roots) -> Findings:
    """Find misnamed files. It looks in every folder, since one whose soul.toml is misnamed is no soul."""
    for file in sorted([*roots.private.glob("souls/*/*"), *roots.skills.glob("souls/*/*")]):
        for wanted in ("soul.toml", "duty.py", SKILL_FILE, *IDENTITY_FILES):
            if is_misnamed(file.name, wanted):
                yield "warning", f"{file} is not read; rename it to {wanted}"


def _memories(settings: Settings, roots: Roots) -> Findings:
    for file in sorted(file for soul in settings.fleet for file in roots.hermes_home(soul).glob("memories/*")):
        if is_misnamed(file.name, wanted := f"{file.name.partition('.')[0]}.md"):
            yield "warning", f"{file} is not searched; rename it to {wanted}"
        elif file.suffix == ".md":
            try:
                Folder(file.parent).read_text(file.name, memories.MAX_FILE_BYTES)
            except ZooError as error:
                yield "warning", f"a memory in {file.parent} is not searched: {error}"


def _lessons(settings: Settings, roots: Roots) -> Findings:
    for ledger in (Ledger(Folder(roots.learnings), kind) for kind in ("patterns", "strikes")):
        if faults := [line.fault for line in ledger.lines() if line.fault]:
            count = f"{ledger.folder.root / ledger.path} has faults in {len(faults):,} of its lines"
            yield "warning", f"{count}, which `zoo lessons check` lists. The first: {faults[0]}"


CHECKS = {
    "identity": _identity,
    "duties": _duties,
    "names": _names,
    "memories": _memories,
    "skills": _skills,
    "lessons": _lessons,
}
