"""Checks of what the operator writes for the souls: their identity files and their skills."""

from identities.errors import ZooError
from prime.doctor.examine import Findings
from prime.home import Roots
from prime.learning.skills import Shelf
from prime.persona import persona, standing_orders
from prime.settings.schema import Settings


def _identity(settings: Settings, roots: Roots) -> Findings:
    for soul in settings.fleet:
        try:
            persona(roots, soul, is_scheduled=True)
            standing_orders(roots, soul)
        except ZooError as error:
            yield "fault", f"{soul} can take no turn: {error} (in {roots.hermes_home(soul)})"


def _skills(settings: Settings, roots: Roots) -> Findings:
    own = (roots.hermes_home(soul) / "skills" for soul in settings.fleet)
    for root in (roots.skills / "souls/_shared", roots.fleet_skills, *own):
        for path, fault in Shelf(root).refresh().faults.items():
            yield "warning", f"{path} is passed over: {fault}"


CHECKS = {"identity": _identity, "skills": _skills}
