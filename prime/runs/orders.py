"""Writes the order that starts a run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

from bridges.host.api import Config
from bridges.host.messages import GivenSignal, Kind, Order
from bridges.model.service import Models
from bridges.run import Run
from bus.delivery import Delivery
from bus.signal import PRIME, Signal
from prime.broker.privacy import Privacy
from prime.broker.router import is_operators
from prime.history.runs import Runs
from prime.history.steps import Steps
from prime.runs.journal import TurnJournal
from prime.runs.labelling import Labelling
from prime.settings.roster import duty_module
from prime.settings.schema import Settings


@dataclass(eq=False)
class Orders:
    settings: Config[Settings]
    local_time: Callable[[], datetime]
    runs: Runs
    steps: Steps
    models: Models
    privacy: Privacy
    labelling: Labelling

    def for_soul(self, run: Run, delivery: Delivery) -> Order:
        """Write the order for a soul, and give its run a journal."""
        run.journal = journal = TurnJournal(self.steps, run, delivery.cause.id)
        now = datetime.fromtimestamp(journal.own.time(self.local_time().timestamp()), self.settings().zone)
        self.privacy.watch(run, self.runs.memory(run.soul))
        return {
            **self._bare(run, delivery.kind, delivery.signals.values(), now),
            "has_model": self.models.is_held_by(run.soul),
            "duty": duty_module(run.soul),
            "options": self.settings().souls[run.soul].options,
            "memory": self.labelling.memory_if_covered(run),
            "in_conversation": delivery.kind == "answer" and bool(self.runs.conversation(run.soul, run.thread)),
        }

    def for_helper(self, run: Run, id: str, prompt: str) -> Order:
        """Write the order for a helper, which takes one turn on Prime's word."""
        now = self.local_time()
        task = Signal(id, "request", PRIME, run.soul, int(now.timestamp()), {"text": prompt}, principal=PRIME)
        return self._bare(run, "question", [task], now) | {"helper": True}

    def _bare(self, run: Run, kind: Kind, signals: Iterable[Signal], now: datetime) -> Order:
        """Write an order with nothing of the soul's own in it."""
        offset = now.utcoffset()
        return {
            "run": run.id,
            "kind": kind,
            "signals": [_as_given(signal) for signal in signals],
            "now": now.timestamp(),
            "utc_offset": offset.total_seconds() if offset else 0,
            "max_iterations": self.settings().souls[run.soul].max_iterations,
            "tools_off": self.settings().souls[run.soul].tools_off,
            "has_model": True,
            "duty": None,
            "options": {},
            "memory": {},
            "in_conversation": False,
        }


def _as_given(signal: Signal) -> GivenSignal:
    return {**signal.as_json(), "by_operator": is_operators(signal), "event": None}
