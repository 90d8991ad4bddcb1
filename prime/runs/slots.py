"""Bounds the runs at once. Duties have slots of their own, so that plain code never queues behind a slow model."""

import math
from dataclasses import dataclass
from functools import partial

from bridges.host.api import Config
from bridges.host.events import Events
from bridges.run import Run
from bus.delivery import Kind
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
        self._duties: set[int] = set()
        self._turn_in_line: int | None = None  # The latest run that is no duty and began without a slot.

    def has_room(self, kind: Kind) -> bool:
        """Whether a run may begin. One turn may join the duties that wait for a slot, or they could take every one."""
        most = self.settings().oversight.max_runs
        if kind == "duty":
            return len(self._plain) < most
        line = self._thinking[most:]
        return len(self._thinking) < most or (self._turn_in_line not in line and not self._duties.isdisjoint(line))

    def enter(self, run: Run, kind: Kind) -> None:
        if kind == "duty":
            self._plain.append(run.id)
            self._duties.add(run.id)
            run.before_model = partial(self._change_slot, run)
        elif kind != "notice":
            if len(self._thinking) >= self.settings().oversight.max_runs:
                self._turn_in_line, run.before_model = run.id, partial(self._change_slot, run)
            self._thinking.append(run.id)

    def leave(self, run: Run) -> None:
        self._duties.discard(run.id)
        for runs in (self._plain, self._thinking):
            if run.id in runs:
                runs.remove(run.id)

    async def _change_slot(self, run: Run) -> None:
        """Wait for one of the model's slots, and give up a duty's. The run's deadline stands still meanwhile."""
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
