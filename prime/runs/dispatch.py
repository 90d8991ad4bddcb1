"""Turns the head of each soul's queue into a run, and commits what came of it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace

from bridges.authority.gate import Gate
from bridges.host.alerts import Alerts
from bridges.host.api import Config, Dispatching
from bridges.host.events import Events
from bridges.host.messages import FINISHED, Outcome
from bridges.host.operations import (
    CANCEL,
    DELIVER,
)
from bridges.host.result import Closing, Result
from bridges.host.service import Service
from bridges.model.link import NANO
from bridges.run import Run
from bus.delivery import Delivery
from bus.labels import Labels
from bus.log import BATCH, MAX_ATTEMPTS, SignalLog
from bus.signal import OPERATOR, PRIME, Signal
from identities.secrets import Mask
from prime.broker.requests import RequestTracker
from prime.broker.router import Router
from prime.health.disks import Disks
from prime.history.runs import Runs
from prime.runs import alerts as run_alerts
from prime.runs.accounts import account_of
from prime.runs.attempt import Attempt, Ending, Then
from prime.runs.labelling import Labelling
from prime.runs.orders import Orders
from prime.runs.slots import Slots
from prime.runs.waits import Waits
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from prime.supervision.lifecycle import Event, Phase
from prime.supervision.member import Member
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import ZooError
from zoolib.text import one_line

CANCEL_SECONDS = 2
DEADLINE_SECONDS = 0.25  # Between two looks at the deadlines of the runs.
GATHER_SECONDS = 0.1  # Between two runs for notices, so that a stream of them comes in batches.

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Dispatcher(Service, Dispatching):
    settings: Config[Settings]
    db: Database
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    alerts: Alerts
    mask: Mask
    signals: SignalLog
    runs: Runs
    gate: Gate
    router: Router
    tracker: RequestTracker
    fleet: Fleet
    disks: Disks
    orders: Orders
    waits: Waits
    labelling: Labelling

    def __post_init__(self) -> None:
        self.attempts: dict[str, Attempt] = {}
        self._latest_runs: dict[str, int] = {}  # By soul, so that the longest wait goes first.
        self._gathering: dict[str, float] = {}  # Until when a soul is offered no notices.
        self._slots = Slots(self.settings, self.clock, self.events)
        self._bell = Bell()
        self.events.changed.listen(self._bell.ring)
        self.events.queued.listen(self._on_queued)
        self.events.signal.listen(self._on_signal)
        self.gate.watchers.append(self._note_spending)
        self.runs.close_abandoned(self.clock.now())

    async def serve(self) -> None:
        while True:
            for name, attempt in list(self.attempts.items()):
                if attempt.run.deadline <= self.clock.steady() and not attempt.is_over():
                    self.fleet.members[name].hang(f"run {attempt.run.id} passed its deadline (timeout_seconds)")
            self._gathering = {name: end for name, end in self._gathering.items() if end > self.clock.steady()}
            for name in sorted(
                self.router.waiting - self.attempts.keys(), key=lambda name: self._latest_runs.get(name, 0)
            ):
                member = self.fleet.members.get(name)
                if member and member.life.phase is Phase.READY and not self.fleet.hold_on(name):
                    self._offer(member)
            waits = [end - self.clock.steady() for end in self._gathering.values()]
            if self.attempts:
                waits.append(DEADLINE_SECONDS)
            await self._bell.wait(min(waits, default=None))

    def running(self) -> dict[str, Run]:
        """Give the run that each soul is on."""
        return {soul: attempt.run for soul, attempt in self.attempts.items()}

    def label_run_of(self, soul: str, labels: Labels) -> None:
        """Raise the labels of the run that a soul is on, if any, since something new has come within its reach."""
        if attempt := self.attempts.get(soul):
            attempt.run.seen.add(labels)

    def watching(self, is_watched: Callable[[Signal], bool]) -> AbstractContextManager[None]:
        return self.waits.watching(is_watched)

    def cancel_runs(self, request: str) -> None:
        for attempt in self.attempts.values():
            if attempt.run.serves == request:
                attempt.end(Ending("cancelled", Result(error="cancelled by the operator")))

    def _note_spending(self, run: Run, event: str, cap: str, method: str, detail: object) -> None:
        attempt = self.attempts.get(run.soul)
        if cap == "model" and event != "call" and attempt and attempt.run.id == run.id and not attempt.is_over():
            self.runs.note_spending(run.id, *_spent(attempt.run))

    def _on_queued(self, soul: str) -> None:
        if soul not in self.attempts and soul not in self._gathering:
            self._bell.ring()

    def _on_signal(self, signal: Signal) -> None:
        if signal.type in ("request", "response"):  # These do not wait while their receiver gathers notices.
            self._bell.ring()

    def _offer(self, member: Member) -> None:
        kind = self.signals.next_kind(member.name)
        if kind is None:
            self.router.waiting.discard(member.name)
            self.events.changed.publish(None)
            return
        if is_held := kind == "notice" and self.disks.keep_waiting(member.name):
            kind = self.signals.next_kind(member.name, past_notices=True)
        may_start = member.name not in self._gathering if kind == "notice" else kind and self._slots.has_room(kind)
        if may_start and (delivery := self.signals.next_delivery(member.name, past_notices=is_held)):
            if self.waits.join(delivery):
                self._bell.ring()
                return
            if not (labels := self.labelling.at_start(delivery)).covers(member.labels):
                member.feed(Event.UNWANTED)  # It could bring what it has read into this run. A fresh fork follows.
                return
            member.occupation = attempt = self.attempts[member.name] = self._begin(delivery)
            self.labelling.begin(attempt.run, delivery, labels)
            self._slots.enter(attempt.run, delivery.kind)
            self.tasks.create_task(self._perform(member, attempt))

    def _begin(self, delivery: Delivery) -> Attempt:
        cause, soul = delivery.cause, delivery.soul
        scheduled = cause.principal == PRIME and cause.type == "request"
        trigger = "schedule" if scheduled else "operator" if cause.principal == OPERATOR else "signal"
        serves = cause.id if cause.type == "request" else cause.serves
        with self.db.transaction():
            self.signals.count_attempt(delivery)
            self._latest_runs[soul] = id = self.runs.begin(
                soul=soul,
                trigger=trigger,
                kind=delivery.kind,
                signal=cause.id,
                thread=cause.thread,
                serves=serves,
                attempt=delivery.attempts + 1,
                missed=cause.data.get("missed", 0) if scheduled else 0,
                started=self.clock.now(),
            )
        deadline = self.clock.steady() + self.settings().souls[soul].timeout_seconds
        origin = "" if delivery.kind == "notice" else cause.origin
        is_routine = scheduled or delivery.kind in ("duty", "notice") or not serves
        return Attempt(Run(id, soul, cause.thread, cause.hops, origin, deadline, serves, is_routine), delivery)

    async def _perform(self, member: Member, attempt: Attempt) -> None:
        run = attempt.run
        self.events.run_started.publish(self.runs[run.id])
        self.events.changed_a_little()
        if attempt.delivery.attempts >= MAX_ATTEMPTS:
            attempt.end(Ending("failed", Result(error="Prime ended in mid-run"), Then.RETRY))
        answer = asyncio.ensure_future(self._deliver(member, attempt))
        answer.add_done_callback(attempt.reported)
        try:
            ending = await asyncio.shield(attempt.ending)
        except asyncio.CancelledError:
            self._commit(attempt, Ending("cancelled", Result(error="the Zoo went down"), Then.REQUEUE))
            raise
        ending = self.waits.judge(attempt, ending)
        if attempt.delivery.kind == "notice" and ending.outcome == "failed" and ending.then in (Then.DONE, Then.RETRY):
            # No response would tell anyone that the batch was lost. A disk that is away or full costs it no attempt.
            is_excused = await self.disks.may_have_failed(member.name)
            ending = replace(ending, then=Then.REQUEUE if is_excused else Then.RETRY)
        await self.gate.end(run)
        if not answer.done() and member.life.phase is Phase.READY:
            await self._cancel_in_soul(member, answer)
        answer.cancel()
        self._commit(attempt, ending)
        if self.signals.next_kind(member.name) is None:
            self.router.waiting.discard(member.name)
        if _should_gather(attempt):
            self._gathering[member.name] = self.clock.steady() + GATHER_SECONDS
        member.occupation = None
        member.labels |= run.seen.labels
        del self.attempts[member.name]
        self._slots.leave(run)
        self.fleet.keep_awake(member.name)
        self.events.run_ended.publish(self.runs[run.id])
        self.events.changed.publish(None)

    async def _deliver(self, member: Member, attempt: Attempt) -> object:
        if attempt.is_over():
            return {}
        member.show_duty()
        try:
            return await DELIVER.call(member.wire, self.orders.for_soul(attempt.run, attempt.delivery))
        except ZooError as error:
            if error.kind == "busy":  # It died as we spoke, and the crash will end this attempt.
                await asyncio.sleep(CANCEL_SECONDS)
            raise

    async def _cancel_in_soul(self, member: Member, answer: asyncio.Future[object]) -> None:
        """Tell a soul to drop a finished run, and replace its process if it will not."""
        with suppress(TimeoutError, ZooError):
            async with asyncio.timeout(CANCEL_SECONDS):
                await CANCEL.call(member.wire, None)
                await asyncio.wait([answer])
        if not answer.done():
            member.feed(Event.UNWANTED)

    def _commit(self, attempt: Attempt, ending: Ending) -> None:
        """Commit the outcome, the acknowledgement and the response in one transaction."""
        run, delivery = attempt.run, attempt.delivery
        result = Result(**self.mask.within(ending.result.model_dump(exclude_defaults=True)))
        result.error = result.problem if ending.outcome == "partial" else result.error
        is_dead = ending.then is Then.BURY or (ending.then is Then.RETRY and delivery.attempts + 1 >= MAX_ATTEMPTS)
        if ending.then is Then.RETRY:
            fate = f"after {MAX_ATTEMPTS} tries it is a dead letter" if is_dead else "it will be tried again"
            result.error = f"{result.error} while handling this signal; {fate}"
        tokens, cost = _spent(run)
        with self.db.transaction():
            self.runs.end(
                run.id,
                result.transcript,
                outcome=ending.outcome,
                reply=result.reply,
                error=result.error,
                tokens=tokens,
                cost=cost,
                files=run.files,
                ended=self.clock.now(),
            )
            self.labelling.end(run, delivery, result)
            if ending.outcome in FINISHED:
                self._keep(attempt, result)
            if is_dead:
                self._bury(run, delivery, result.error or "")
            if ending.then is Then.WAIT:
                self.waits.begin(attempt)
            if ending.then in (Then.REQUEUE, Then.WAIT):
                self.signals.count_attempt(delivery, -1)
            elif ending.then is Then.DONE or is_dead:
                self._conclude(attempt, ending.outcome, result)
        level = logging.DEBUG if (delivery.kind, ending.outcome) == ("notice", "ok") else logging.INFO
        log.log(level, "run %d of %s: %s %s", run.id, run.soul, ending.outcome, one_line(result.error or ""))
        self.events.run_closed.publish(Closing(run, delivery.cause, ending.outcome, result))

    def _keep(self, attempt: Attempt, result: Result) -> None:
        run = attempt.run
        self.labelling.keep(run, result)
        if result.memory is not None:
            self.runs.keep_memory(run.soul, result.memory)
        if result.conversation:
            self.runs.keep_conversation(run.soul, run.thread, result.conversation, self.clock.now())

    def _bury(self, run: Run, delivery: Delivery, why: str) -> None:
        self.labelling.bury(run, delivery)
        self.signals.bury(delivery, why, self.clock.now())
        text = f"A signal to {delivery.soul} became a dead letter: {why}. See `zoo signals --dead`."
        soul, private = delivery.soul, delivery.cause.private
        self.alerts.hold(f"dead-letter:{soul}", text, soul=soul, seconds=86400, private=private, labels=run.seen.labels)

    def _conclude(self, attempt: Attempt, outcome: Outcome, result: Result) -> None:
        run, delivery = attempt.run, attempt.delivery
        self.signals.acknowledge(delivery)
        self.labelling.conclude(run, delivery)
        run_alerts.record(self.alerts, delivery, run, outcome, result, self.tracker.awaiting(run))
        if run.serves:
            self.tracker.note_run(self.runs[run.id])
            self.router.settle(run.serves)
        if delivery.kind != "notice":
            account, labels = account_of(run, delivery, outcome, result, self.settings().souls)
            self.router.report_done(run.soul, delivery.cause, account, labels)


def _spent(run: Run) -> tuple[int, float]:
    return run.counts.get("tokens", 0), run.counts.get("cost", 0) / NANO


def _should_gather(attempt: Attempt) -> bool:
    """Whether to delay the next batch of notices, so that more can gather.

    Not behind a full batch or a second try, where more is waiting, and not for a soul that may be in an exchange.
    """
    delivery = attempt.delivery
    if delivery.attempts and attempt.ending.result().outcome in FINISHED:
        return False
    return delivery.kind == "notice" and len(delivery.signals) < BATCH and not attempt.run.counts.get("sent")
