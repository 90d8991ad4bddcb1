"""Supplies `sandboxes` to the bridges that run programs. Other parts use `zoo.part(Sandboxing).programs`."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import TYPE_CHECKING

from prime.part import Part
from prime.sandbox.programs import Programs

if TYPE_CHECKING:
    from prime.zoo import Zoo


class Sandboxing(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.programs = Programs([zoo.home.root, *astuple(zoo.roots)], enforced=zoo.mode.sandboxed)

    def supplies(self) -> Mapping[str, object]:
        return {"sandboxes": self.programs, "options_of": lambda soul: self.zoo.settings.souls[soul].options}
