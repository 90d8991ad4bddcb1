"""Gives a run the labels of all that it is handed, and passes its own on to what it leaves behind."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from bridges.flow.service import Flow
from bridges.flow.store import FlowStore
from bridges.host.api import Config
from bridges.host.messages import Json
from bridges.host.result import Result
from bridges.host.service import Service
from bridges.run import Run, Seen
from bus.delivery import Delivery
from bus.labels import NONE, Labels, joined
from bus.log import SignalLog
from bus.signal import PRIME, Signal
from prime.broker.router import TRUSTED, is_operators
from prime.history.runs import Runs
from prime.settings.schema import Settings
from zoolib.clock import Clock

DUTY_MEMORY = " memory"  # Stands for a thread, which holds no space.
LINK_SECONDS = 7 * 86400  # For which a finished task's links are kept.


@dataclass(eq=False)
class Labelling(Service):
    settings: Config[Settings]
    clock: Clock
    flow: Flow
    store: FlowStore
    runs: Runs
    signals: SignalLog
    of_skills: Callable[[str], Labels]  # Those that a soul has written. Any of its commands can read them.

    def __post_init__(self) -> None:
        self.requests = self.signals.requests
        # What a soul's next briefing is sure to add, if the operator asks or if another does.
        self.of_briefings: Callable[[str, bool], Labels] = lambda soul, by_operator: NONE
        self._conversing: set[str] = set()  # The souls that give every question to their model.
        self.store.begin(self.runs.all_conversations, self.clock.now())

    async def prune(self, before: float) -> None:
        """Forget old labels, but none that a duty's memory, a conversation or a task's runs still bears."""
        for soul, thread in self.store.unchanged_since(before):
            is_in_use = thread == DUTY_MEMORY or self.requests.in_thread(thread) or self.runs.of_task(thread, 1)
            if not (is_in_use or self.runs.conversation(soul, thread)):
                self.store.keep(soul, thread, NONE, 0)
            await asyncio.sleep(0)
        for thread in self.store.tasks_unchanged_since(max(before, self.clock.now() - LINK_SECONDS)):
            if not self.requests.in_thread(thread):
                self.store.forget_task(thread)
            await asyncio.sleep(0)

    def at_start(self, delivery: Delivery) -> Labels:
        """Give the labels that a run for this delivery would start with."""
        soul = delivery.soul
        given = [self._seen(delivery).labels, *(self.of_signal(soul, each) for each in delivery.signals.values())]
        if delivery.kind in ("duty", "notice"):
            given.append(self._of_memory(soul))
        if delivery.kind == "question" and soul in self._conversing:
            # So that the process which had the last one can stay.
            given.append(self.of_briefings(soul, is_operators(delivery.cause)))
        return joined([*given, self.of_skills(soul)])

    def begin(self, run: Run, delivery: Delivery, labels: Labels) -> None:
        run.seen = self._seen(delivery)
        run.seen.add(labels)
        cause = delivery.cause
        is_job = (cause.principal, cause.type) == (PRIME, "request")
        if (is_operators(cause) and not self._is_choice(cause)) or (is_job and not cause.labels.private):
            self.flow.note_operators_words(run.thread, cause.text)
        if cause.type == "request" and not cause.serves:  # A conversation can go on for months. A yes must not.
            self.store.forget_allowed(run.thread)
            for host in cause.data.get("hosts", ()) if is_job and not cause.origin else ():  # A job of zoo.toml.
                self.flow.allow(run.thread, host)

    def memory_if_covered(self, run: Run) -> Json | None:
        """Give the duty's memory, unless that would label a conversation which may never use it."""
        return self.runs.memory(run.soul) if run.seen.labels.covers(self._of_memory(run.soul)) else None

    async def duty_memory(self, run: Run, _: object) -> Json:
        run.seen.add(self._of_memory(run.soul))
        return self.runs.memory(run.soul)

    def end(self, run: Run, delivery: Delivery, result: Result) -> None:
        """Label the record of a run, however it ended: its error, its denials and its transcript."""
        if labels := run.seen.labels:
            self.store.keep(run.soul, f" run {run.id}", labels, self.clock.now())
            if result.transcript:  # A search of the thread finds it.
                self.flow.seen_by(run.soul, run.thread).add(labels)
        if delivery.kind == "question":
            (self._conversing.add if result.converses else self._conversing.discard)(run.soul)

    def of_run(self, soul: str, id: int) -> Labels:
        """Give the labels with which a run ended."""
        return self.store.labels(soul, f" run {id}")

    def of_calls(self, soul: str, id: int) -> Labels:
        """Give the labels of the calls that bear a run's id. It may be at work, or have had some approved since."""
        record = self.runs.get(id)
        contexts = [record["thread"], f" notice {record['signal']}", f"review-{id}"] if record else []
        return joined([self.of_run(soul, id), *(self.store.labels(soul, context) for context in contexts)])

    def bury(self, run: Run, delivery: Delivery) -> None:
        """Label the reason for which a delivery's signals become dead letters."""
        for signal in delivery.signals.values():
            self.store.keep(run.soul, f" letter {signal.id}", run.seen.labels, self.clock.now())

    def of_letter(self, soul: str, id: str) -> Labels:
        return self.store.labels(soul, f" letter {id}")

    def keep(self, run: Run, result: Result) -> None:
        """Label what a run has left. Call this before its memory is stored."""
        labels = run.seen.labels
        if result.memory is not None and result.memory != self.runs.memory(run.soul):
            self.store.keep(run.soul, DUTY_MEMORY, labels if result.memory else NONE, self.clock.now())
        if result.conversation:
            self.flow.seen_by(run.soul, run.thread).add(labels)

    def conclude(self, run: Run, delivery: Delivery) -> None:
        """Forget the labels of a batch of notices that is done with."""
        if (context := _context(delivery)) != run.thread and run.seen.labels:
            self.store.keep(run.soul, context, NONE, 0)

    def _seen(self, delivery: Delivery) -> Seen:
        return self.flow.seen_by(delivery.soul, _context(delivery))

    def _of_memory(self, soul: str) -> Labels:
        return self.store.labels(soul, DUTY_MEMORY)

    def _is_choice(self, answer: Signal) -> bool:
        """Whether the operator has only picked one of a question's choices. Its links are the soul's words."""
        question = self.signals.get(answer.answers) if answer.answers else None
        choices = question.data.get("choices") if question else None
        return isinstance(choices, list) and answer.text in choices

    def of_signal(self, soul: str, signal: Signal) -> Labels:
        """Give the labels that a soul gets from reading a signal."""
        is_ours = signal.principal in TRUSTED or signal.principal in self.settings().souls
        return signal.labels if is_ours else self.flow.words_of(soul, signal.principal) | signal.labels


def _context(delivery: Delivery) -> str:
    """Name where a run's labels are kept. Notices that serve no request only share a thread with a conversation."""
    cause = delivery.cause
    return f" notice {cause.id}" if delivery.kind == "notice" and not cause.serves else cause.thread
