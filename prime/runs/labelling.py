"""Gives a run the labels of all that it is handed, and passes its own on to what it leaves behind."""

import asyncio
from dataclasses import dataclass
from functools import reduce

from bridges.declare import Run, Seen
from bridges.flow.service import Flow
from bridges.host.api import Config
from bridges.host.messages import Json
from bridges.host.result import Result
from bridges.host.service import Service
from bus.labels import NONE, Labels
from bus.log import Delivery
from bus.requests import OpenRequests
from bus.signal import Signal
from prime.broker.router import TRUSTED, is_operators
from prime.history.runs import Runs
from prime.settings.schema import Settings

DUTY_MEMORY = " memory"  # Stands for a thread, which holds no space.
LINK_SECONDS = 7 * 86400  # For which a finished task's links are kept.


@dataclass(eq=False)
class Labelling(Service):
    settings: Config[Settings]
    flow: Flow
    runs: Runs
    requests: OpenRequests

    def __post_init__(self) -> None:
        self.flow.store.begin(self.runs.all_conversations, self.flow.clock.now())

    async def prune(self, before: float) -> None:
        """Forget old labels, but none that a duty's memory, a conversation or an open task still bears."""
        store = self.flow.store
        for soul, thread in store.unchanged_since(before):
            if not (thread == DUTY_MEMORY or self.requests.in_thread(thread) or self.runs.conversation(soul, thread)):
                store.keep(soul, thread, NONE, 0)
            await asyncio.sleep(0)
        for thread in store.tasks_unchanged_since(max(before, self.flow.clock.now() - LINK_SECONDS)):
            if not self.requests.in_thread(thread):
                store.forget_task(thread)
            await asyncio.sleep(0)

    def at_start(self, delivery: Delivery) -> Labels:
        """Give the labels that a run for this delivery would start with."""
        soul = delivery.soul
        given = [self._seen(delivery).labels, *(self._of_signal(soul, each) for each in delivery.signals.values())]
        if delivery.kind in ("duty", "notice"):
            given.append(self._of_memory(soul))
        return reduce(Labels.__or__, given)

    def begin(self, run: Run, delivery: Delivery, labels: Labels) -> None:
        run.seen = self._seen(delivery)
        run.seen.add(labels)
        cause = delivery.cause
        if is_operators(cause):
            self.flow.note_operators_words(run.thread, cause.text)
        if cause.type == "request" and not cause.serves:  # A conversation can go on for months. A yes must not.
            self.flow.store.forget_allowed(run.thread)

    def memory_if_covered(self, run: Run) -> Json | None:
        """Give the duty's memory, unless that would label a conversation which may never use it."""
        return self.runs.memory(run.soul) if run.seen.labels.covers(self._of_memory(run.soul)) else None

    async def duty_memory(self, run: Run, _: object) -> Json:
        run.seen.add(self._of_memory(run.soul))
        return self.runs.memory(run.soul)

    def keep(self, run: Run, result: Result) -> None:
        """Label what a run has left. Call this before its memory is stored."""
        labels = run.seen.labels
        if result.memory is not None and result.memory != self.runs.memory(run.soul):
            self.flow.store.keep(run.soul, DUTY_MEMORY, labels if result.memory else NONE, self.flow.clock.now())
        if result.conversation:
            self.flow.seen_by(run.soul, run.thread).add(labels)

    def conclude(self, run: Run, delivery: Delivery) -> None:
        """Forget the labels of a batch of notices that is done with."""
        if (context := _context(delivery)) != run.thread and run.seen.labels:
            self.flow.store.keep(run.soul, context, NONE, 0)

    def _seen(self, delivery: Delivery) -> Seen:
        return self.flow.seen_by(delivery.soul, _context(delivery))

    def _of_memory(self, soul: str) -> Labels:
        return self.flow.store.labels(soul, DUTY_MEMORY)

    def _of_signal(self, soul: str, signal: Signal) -> Labels:
        is_ours = signal.principal in TRUSTED or signal.principal in self.settings().souls
        return signal.labels if is_ours else self.flow.words_of(soul, signal.principal) | signal.labels


def _context(delivery: Delivery) -> str:
    """Name where a run's labels are kept. Notices that serve no request only share a thread with a conversation."""
    cause = delivery.cause
    return f" notice {cause.id}" if delivery.kind == "notice" and not cause.serves else cause.thread
