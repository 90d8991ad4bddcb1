"""Whether the installed Hermes still has each private name that the Zoo leans on. Its version alone does not say."""

from bridges.host.paths import Roots
from prime.doctor.examine import Findings
from prime.settings.schema import Settings
from souls.hermes import seams

MAX_NAMED = 3


def _hermes(settings: Settings, roots: Roots) -> Findings:
    try:
        changes = list(seams.moved())
    except SyntaxError as error:
        changes = [f"a module is damaged ({error})"]
    if changes:
        more = f"; and {len(changes) - MAX_NAMED} more" if len(changes) > MAX_NAMED else ""
        yield "fault", f"{'; '.join(changes[:MAX_NAMED])}{more}; reinstall the Zoo in its own environment"
    else:
        yield "ok", f"the {sum(map(len, seams.SEAMS.values()))} names that the Zoo leans on are in place"


CHECKS = {"hermes": _hermes}
