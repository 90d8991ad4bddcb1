"""Sets work that nobody watches aside while its model is out or its budget is spent, and lets it go on afterwards."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.result import Result
from bridges.host.service import Service
from bridges.host.status import Report
from bridges.model.service import Models
from bus.delivery import Delivery
from bus.log import SignalLog, Waiting
from bus.signal import PRIME, Signal
from identities.secrets import Mask
from prime.broker.router import Router
from prime.history.runs import Runs
from prime.runs import alerts as run_alerts
from prime.runs.attempt import Attempt, Ending, Then
from prime.runs.journal import journal_of
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.text import counted

LONGEST_WAIT = 3 * 86400
# A model may answer every probe and still fail a request. Then the pause before its runs doubles, from the third on.
BACKOFF_SECONDS = 15
LONGEST_PAUSE, LONGEST_PAID_PAUSE = 3600, 6 * 3600  # After a run that cost nothing, and after any other.
SHORT_OUTAGE = 3600
FIRST_PROBE_SECONDS, PROBE_SECONDS, LATE_PROBE_SECONDS = 3, 25, 300
LOOK_SECONDS = 1

_UNTIL = {"model": "the model answers again", "budget": "the budget renews or is raised"}


@dataclass(eq=False)
class Waits(Service):
    settings: Config[Settings]
    clock: Clock
    events: Events
    alerts: Alerts
    mask: Mask
    signals: SignalLog
    runs: Runs
    router: Router
    fleet: Fleet
    models: Models

    def __post_init__(self) -> None:
        self._watchers: list[Callable[[Signal], bool]] = []
        self._bell = Bell()
        self._probed_at: float | None = None
        self._counts = Counter[str]()  # Of each soul's signals that were set aside at the last look.

    @contextmanager
    def watching(self, is_watched: Callable[[Signal], bool]) -> Iterator[None]:
        """Make these signals fail at once, for as long as someone is there to hear of it."""
        self._watchers.append(is_watched)
        try:
            yield
        finally:
            self._watchers.remove(is_watched)

    def judge(self, attempt: Attempt, ending: Ending) -> Ending:
        """Turn a failure into a wait, if Prime itself saw the run's last model call meet a passing fault."""
        lack, delivery = attempt.run.lacks, attempt.delivery
        if not lack or ending.then is not Then.DONE or self._is_watched(delivery):
            return ending
        if ending.outcome == "partial" and self._can_finish_later(attempt, ending.result):
            problem = f"{ending.result.problem} That part waits, and goes on when {_UNTIL[lack]}."
            return replace(ending, result=ending.result.model_copy(update={"problem": problem}), then=Then.WAIT)
        if ending.outcome != "failed":
            return ending
        if self._has_waited_enough(delivery):
            fate, then = f"It has waited for the {lack} too long, and is a dead letter.", Then.BURY
        else:
            fate, then = f"The work waits, and goes on when {_UNTIL[lack]}.", Then.WAIT
        result = ending.result.model_copy(update={"error": f"{ending.result.error} {fate}"})
        return replace(ending, result=result, then=then)

    def begin(self, attempt: Attempt) -> None:
        """Set a run's signals aside. The caller's transaction commits that with the run."""
        delivery, lack, now = attempt.delivery, attempt.run.lacks or "model", self.clock.now()
        if (ending := attempt.ending.result()).outcome == "partial":  # What the duty found is not to wait.
            found = self.mask.within({"alerts": ending.result.alerts, "error": ending.result.problem})
            run_alerts.record(self.alerts, delivery, attempt.run, "partial", Result(**found), None)
        if lack == "budget":  # Only midnight or the operator brings another try, so these need no count.
            self.signals.set_aside.add(delivery, lack, now, terms=self.models.budget_terms(delivery.soul))
        else:
            waits = self.signals.set_aside.waits_of(delivery)[0]
            longest = LONGEST_PAID_PAUSE if attempt.run.counts.get("tokens") else LONGEST_PAUSE
            pause = min(BACKOFF_SECONDS * 2 ** (waits - 1), longest) if waits else 0
            self.signals.set_aside.add(delivery, lack, now, pause=pause, counts=True)
        self._tell()

    def try_now(self, soul: str) -> None:
        """Queue again what of a soul's waits for the model, without a probe and whatever its pause."""
        self._wake(soul, self.signals.set_aside.resume_for_model(soul, math.inf))

    def join(self, delivery: Delivery) -> bool:
        """Set a turn aside untried if its soul already waits for the model, and say whether that was done.

        A backlog then costs no runs and no calls, and keeps its order.
        """
        if delivery.kind not in ("question", "answer") or self._is_watched(delivery):
            return False
        is_out = any(group.soul == delivery.soul and _awaits_probe(group) for group in self._groups())
        if not is_out or self._has_waited_enough(delivery):
            return False
        self.signals.set_aside.add(delivery, "model", self.clock.now())
        self._tell()
        return True

    def configure(self) -> None:
        self._probed_at = None  # The settings may name another model.
        self._bell.ring()

    def report(self) -> Report:
        return {
            "waiting": [
                {"soul": group.soul, "waiting_for": group.lack, "signals": group.signals, "since": int(group.since)}
                for group in self._groups()
            ]
        }

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            probing: asyncio.Task[None] | None = None
            while True:
                self._end_waits()
                if (probing is None or probing.done()) and (due := self._due_for_probe()):
                    self._probed_at = self.clock.steady()
                    probing = tasks.create_task(self._probe(due))
                self._update_alerts()
                await self._bell.wait(LOOK_SECONDS if self._groups() else None)

    def _groups(self) -> list[Waiting]:
        return [
            group for group in self.signals.set_aside.waiting(self.clock.now()) if group.soul in self.settings().fleet
        ]

    def _is_watched(self, delivery: Delivery) -> bool:
        signal = delivery.cause
        return signal.urgent or any(is_watched(signal) for is_watched in self._watchers)

    def _has_waited_enough(self, delivery: Delivery) -> bool:
        since = self.signals.set_aside.waits_of(delivery)[1]
        return since is not None and since <= self.clock.now() - LONGEST_WAIT

    def _can_finish_later(self, attempt: Attempt, result: Result) -> bool:
        """Whether this is a scheduled duty that can run again for the model's part, and repeat no effect.

        It cannot once it has sent or appended something in the model's stead. Nor if it did so earlier and has changed
        its memory, since it may then make that call with other words.
        """
        delivery = attempt.delivery
        if (delivery.kind, delivery.cause.principal) != ("duty", PRIME) or self._has_waited_enough(delivery):
            return False
        own = journal_of(attempt.run).own
        return not own.would_repeat and not (own.has_added and result.memory != self.runs.memory(delivery.soul))

    def _end_waits(self) -> None:
        """Queue again what has a new budget, what is due for its last try, and what a withdrawn turn held."""
        counts = Counter[str]()
        for group in self._groups():
            counts[group.soul] += group.signals
            soul, overdue = group.soul, self.clock.now() - LONGEST_WAIT
            if group.lack == "budget":
                self._wake(soul, self.signals.set_aside.resume_for_budget(soul, self.models.budget_terms(soul)))
            if group.since <= overdue:
                self._wake(soul, self.signals.set_aside.resume_overdue(soul, overdue))
        for soul in self._counts:
            self._wake(soul, self._counts[soul] != counts[soul])
        self._counts = counts

    def _due_for_probe(self) -> list[Waiting]:
        """List the groups whose models are to be tried now. The gap grows with the age of the latest outage."""
        now = self.clock.now()
        due = [group for group in self._groups() if _awaits_probe(group) and not self.fleet.hold_on(group.soul)]
        if not due or self._probed_at is None:
            return due
        age = now - max(group.since for group in due)
        gap = min(max(age / 2, FIRST_PROBE_SECONDS), PROBE_SECONDS) if age < SHORT_OUTAGE else LATE_PROBE_SECONDS
        return due if self.clock.steady() >= self._probed_at + gap else []

    async def _probe(self, groups: list[Waiting]) -> None:
        is_short = self.clock.now() - max(group.since for group in groups) < SHORT_OUTAGE
        souls = [group.soul for group in groups]
        still_out = await self.models.still_out(souls, PROBE_SECONDS if is_short else LATE_PROBE_SECONDS)
        for soul in souls:
            if soul not in still_out:
                self._wake(soul, self.signals.set_aside.resume_for_model(soul, self.clock.now()))

    def _wake(self, soul: str, resumed: int) -> None:
        if resumed:
            self.router.waiting.add(soul)
            self.events.queued.publish(soul)
            self._tell()

    def _tell(self) -> None:
        self._bell.ring()
        self.events.changed_a_little()

    def _update_alerts(self) -> None:
        wanted = {f"waiting:{group.soul}:{group.lack}": group for group in self._groups()}
        held = {alert["cause"]: alert["text"] for alert in self.alerts.open() if alert["cause"].startswith("waiting:")}
        for cause in held.keys() - wanted.keys():
            self.alerts.clear(cause)
        for cause, group in wanted.items():
            text = (
                f"{group.soul} has {counted(group.signals, 'signal')} waiting until {_UNTIL[group.lack]}. "
                f"See `zoo runs {group.soul}`."
            )
            if held.get(cause) != text:
                self.alerts.hold(cause, text, soul=group.soul)


def _awaits_probe(group: Waiting) -> bool:
    return group.lack == "model" and not group.is_paused
