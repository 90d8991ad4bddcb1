"""Supplies `sandboxes` to the bridges that run programs. Other parts use `zoo.part(Sandboxing).programs`."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import TYPE_CHECKING

from bridges.sandboxes import Mount
from prime.part import Part
from prime.sandbox.programs import Programs

if TYPE_CHECKING:
    from prime.zoo import Zoo


class Sandboxing(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.programs = Programs([zoo.home.root, *astuple(zoo.roots)], enforced=zoo.mode.sandboxed)

    def supplies(self) -> Mapping[str, object]:
        return {"sandboxes": self.programs, "skill_mounts": self._skill_mounts, "options_of": self._options_of}

    def _skill_mounts(self, soul: str) -> list[Mount]:
        roots = self.zoo.roots
        return [
            Mount(roots.fleet_skills, "/skills/fleet"),
            Mount(roots.skills, "/skills/shared", beneath="souls/_shared"),
            Mount(roots.hermes_home(soul), "/skills/own", beneath="skills"),
        ]

    def _options_of(self, soul: str) -> Mapping[str, object]:
        return self.zoo.settings.souls[soul].options
