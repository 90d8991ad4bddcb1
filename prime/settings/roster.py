"""Finds the souls: those that ship with the Zoo, and the operator's own. Reads them as data only."""

from functools import cache
from pathlib import Path

from bridges.host.paths import Roots
from bus.signal import BROADCAST, LOCAL, NAME, OPERATOR, PRIME
from identities.keystore import OPERATIONAL
from prime.sandbox.spec import package_folder
from zoolib.errors import UsageError

RESERVED = (BROADCAST, LOCAL, OPERATOR, PRIME, OPERATIONAL, "supervisord", "kapnetd", "dashboard", "ambassador")
BUILT_IN = package_folder("souls") / "roster"


def soul_files(roots: Roots) -> dict[str, Path]:
    """Find each soul's soul.toml. The operator's own hides a built-in one of the same name."""
    found = {}
    for folder in (BUILT_IN, roots.private / "souls"):
        for file in sorted(folder.glob("*/soul.toml")):
            check_name(file.parent.name, f"{file.parent}: ")
            found[file.parent.name] = file
    return found


def check_name(name: str, place: str = "") -> None:
    if not NAME.fullmatch(name) or name in RESERVED:
        raise UsageError(
            f"{place}{name!r} cannot name a soul. Use up to 32 lower-case letters, digits, - and _, "
            f"starting with a letter, and none of: {', '.join(RESERVED)}."
        )


@cache
def duty_module(soul: str) -> str | None:
    return f"souls.roster.{soul}.duty" if (BUILT_IN / soul / "duty.py").exists() else None
