"""Bounds the runs at once. Duties have slots of their own, so that plain code never queues behind a slow model."""

import math
from dataclasses import dataclass
from functools import partial

from bridges.declare import Run
from bridges.host.api import Config
from bridges.host.events import Events
from bus.log import Kind
from prime.settings.schema import Settings
from zoolib.clock import Clock


@dataclass(eq=False)
class Slots:
    settings: Config[Settings]
    clock: Clock
    events: Events

    def __post_init__(self) -> None:
        self._plain: list[int] = []  # The duties that have not called the model.
        self._thinking: list[int] = []  # The other runs, oldest first. Those past `max_runs` wait for a slot.

    def has_room(self, kind: Kind) -> bool:
        return len(self._plain if kind == "duty" else self._thinking) < self.settings().oversight.max_runs

    def enter(self, run: Run, kind: Kind) -> None:
        if kind == "duty":
            self._plain.append(run.id)
            run.before_model = partial(self._change_slot, run)
        elif kind != "notice":
            self._thinking.append(run.id)

    def leave(self, run: Run) -> None:
        for runs in (self._plain, self._thinking):
            if run.id in runs:
                runs.remove(run.id)

    async def _change_slot(self, run: Run) -> None:
        """Give up a duty's slot, and wait for one of the model's. Its deadline stands still meanwhile."""
        if run.id in self._plain:
            self._plain.remove(run.id)
            self._thinking.append(run.id)
            self.events.changed.publish(None)
        left, run.deadline = run.deadline - self.clock.steady(), math.inf
        try:
            await self.events.until(lambda: run.id not in self._thinking[self.settings().oversight.max_runs :])
        finally:
            if left < math.inf:  # Else another call of this run has stopped the deadline, and starts it again.
                run.deadline = self.clock.steady() + left
