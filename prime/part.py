"""A part of Prime. Each subclass in `prime.parts` is found and built; none needs a line anywhere else."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from bridges.declare import Run

if TYPE_CHECKING:
    from prime.zoo import Zoo

F = TypeVar("F", bound=Callable[..., Awaitable[object]])
Marked = dict[str, Callable[..., Awaitable[Any]]]


def _marker(kind: str) -> Callable[[F], F]:
    def mark(function: F) -> F:
        vars(function)["offered_as"] = kind
        return function

    return mark


# The operator calls it by the control socket, with keyword arguments. A parameter named `emit` streams.
control = _marker("control")
# A soul calls it on its powerbox, during a run: `async def name(self, run, untrusted_arguments)`.
service = _marker("service")
# A soul calls it on the bus, during a run: `async def name(self, run, untrusted_body)`.
bus_operation = _marker("bus")


class Part:
    def __init__(self, zoo: "Zoo") -> None:
        """Other parts may not exist yet. Reach them later, through `zoo.part`."""
        self.zoo = zoo

    def supplies(self) -> Mapping[str, object]:
        """What capabilities may ask for by name."""
        return {}

    def holders(self) -> Mapping[str, Mapping[str, Any]]:
        """The `caps` table of each holder, other than a soul, that this part's settings name."""
        return {}

    async def serve(self) -> None:
        """Background work. If it raises, Prime alerts and starts it again."""

    def reload(self) -> None:
        """Apply `zoo.settings`. Also called once, before `serve`."""

    def describe(self, status: dict[str, Any]) -> None:
        """Add to `zoo status`."""

    def brief(self, run: Run, order: dict[str, Any]) -> None:
        """Add to the order that starts a run."""

    async def prune(self, before: float) -> None:
        """Forget what is older than `before`. Called every hour."""

    def marked(self, kind: str) -> Marked:
        return {name: getattr(self, name) for name, its in self._marks().items() if its == kind}

    @classmethod
    @cache
    def _marks(cls) -> dict[str, str]:
        """Each waking soul asks for them."""
        functions = inspect.getmembers(cls, inspect.isfunction)
        return {name: f.offered_as for name, f in functions if hasattr(f, "offered_as")}
