"""Works out from a home's files how each skill stands with its souls. No Zoo need run."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from bridges.authority.credentials import Credential, pools_in
from bridges.host.paths import Home
from bridges.host.sandboxes import PATH
from bridges.shell.toolchains import programs_in
from bridges.skills import fit
from bridges.skills.directory import SkillInfo
from bridges.skills.shelf import Placed, Shelves
from prime.home.secrets import secret_store
from prime.settings.schema import Settings


class Standing(SkillInfo):
    path: str
    own: bool
    offered_to: list[str]
    soul: str | None  # The soul that the next two are about. None stands for one that holds nothing yet.
    barred: str  # Why no grant would have it offered.
    lacks: list[fit.Lack]


def supplies_of(settings: Settings, soul: str, credentials: Collection[Credential]) -> fit.Supplies:
    """Give what the settings and the secret store hold for a soul's skills."""
    own = settings.souls.get(soul)
    return fit.Supplies(
        soul,
        caps={cap: scope for cap, scope in own.caps.model_dump().items() if scope} if own else {"skills": True},
        variables=own.env if own else {},
        credentials=credentials,
        toolchains=settings.shell.toolchains,
    )


class Survey:
    def __init__(self, home: Home, settings: Settings, souls: Sequence[str]) -> None:
        roots = settings.paths.under(home)
        self.souls, self._settings, self._shelves = souls, settings, Shelves(roots)
        folders = [each for name in settings.shell.toolchains for each in programs_in(Path(os.path.expanduser(name)))]
        credentials = [each for each in pools_in(secret_store(roots).read()) if each.cap == "web"]
        self._supplies: dict[str, fit.Supplies] = {}
        for soul in (fit.ANY_SOUL, *souls):
            path = [*map(str, [home.cache / "homes" / soul / ".local/bin", *folders]), *PATH]
            self._supplies[soul] = replace(supplies_of(settings, soul, credentials), path=path)

    def standings(self) -> list[Standing]:
        holders = defaultdict[str, dict[str, Placed]](dict)
        for soul in self.souls:
            for found in self._shelves.of(soul).values():
                holders[f"{found.owner}{found.directory}"][soul] = found
        standings = (self._standing(next(iter(souls.values())), list(souls)) for souls in holders.values())
        return sorted(standings, key=lambda standing: standing["name"].casefold())

    def faults(self) -> dict[str, str]:
        return {path: why for each in self._shelves.directories.values() for path, why in each.faults.items()}

    def _standing(self, found: Placed, souls: list[str]) -> Standing:
        skill = found.skill
        barred = {soul: self._why_barred(found, soul) for soul in souls}
        lacks = {soul: fit.lacks(skill, self._supplies[soul]) for soul in souls if not barred[soul]}
        if len(lacks) > 1:  # It comes first, so that no soul is named unless it has a head start.
            lacks = {fit.ANY_SOUL: fit.lacks(skill, self._supplies[fit.ANY_SOUL])} | lacks
        soul = min(lacks, key=lambda soul: len(lacks[soul]), default=souls[0])
        return {
            **skill.as_json(),
            "path": str(skill.folder.root / skill.path),
            "own": bool(found.owner),
            "offered_to": [
                each for each in souls if each in lacks and fit.is_offered(skill, self._supplies[each].caps)
            ],
            "soul": None if soul == fit.ANY_SOUL else soul,
            "barred": barred.get(soul, ""),
            "lacks": lacks.get(soul, []),
        }

    def _why_barred(self, found: Placed, soul: str) -> str:
        if found.skill.is_among(self._settings.souls[soul].skills_off):
            return "it is off; see `zoo skills on`"
        if "skills" not in self._supplies[soul].caps:
            return f"{soul} reads no skills; run `zoo grant {soul} skills`"
        return fit.unsuited(found.skill, self._supplies[soul].caps)
