"""Turns the head of each soul's queue into a run, and commits what came of it."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bridges.declare import Run
from bridges.model.link import NANO
from bus.log import BATCH, MAX_ATTEMPTS, Delivery
from bus.signal import OPERATOR, PRIME, Signal
from identities.errors import ZooError
from identities.text import one_line, to_json
from prime import run_alerts
from prime.attempt import Attempt, Closing, Ending, Result, Then
from prime.part import Part
from prime.parts.disks import Disks
from prime.parts.fleet import Fleet
from prime.parts.post import TRUSTED, Post
from prime.roster import duty_module
from prime.runs import FINISHED
from prime.supervision.lifecycle import Event, Phase
from prime.supervision.member import Member
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

CANCEL_SECONDS = 2
GATHER_SECONDS = 0.1  # Between two runs for notices, so that a stream of them comes in batches.

log = logging.getLogger(__name__)


class Dispatch(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.attempts: dict[str, Attempt] = {}
        self._turns: dict[str, int] = {}  # Each soul's latest run, so that the longest wait goes first.
        self._gathering: dict[str, float] = {}  # Until when a soul is offered no notices.
        self._bell = Bell()
        zoo.events.changed.listen(self._bell.ring)
        zoo.events.queued.listen(self._on_queued)
        zoo.runs.close_abandoned(zoo.clock.now())

    async def serve(self) -> None:
        fleet, post = self.zoo.part(Fleet), self.zoo.part(Post)
        while True:
            for name, attempt in list(self.attempts.items()):
                if attempt.run.deadline <= self.zoo.clock.steady() and not attempt.is_over():
                    fleet.members[name].hang(f"run {attempt.run.id} passed its deadline (timeout_seconds)")
            self._gathering = {name: end for name, end in self._gathering.items() if end > self.zoo.clock.steady()}
            for name in sorted(post.waiting - self.attempts.keys(), key=lambda name: self._turns.get(name, 0)):
                member = fleet.members.get(name)
                if member and member.life.phase is Phase.READY and not fleet.hold_on(name):
                    self._offer(member)
            waits = [end - self.zoo.clock.steady() for end in self._gathering.values()] + [0.25] * bool(self.attempts)
            await self._bell.wait(min(waits, default=None))

    def cancel(self, signal_id: str) -> None:
        """Give up on a request, whether it waits or runs."""
        for attempt in self.attempts.values():
            if attempt.delivery.cause.id == signal_id:
                attempt.end(Ending("cancelled", Result(error="cancelled by the operator")))
                return
        if self.zoo.signals.is_queued(signal_id) and (request := self.zoo.signals.get(signal_id)):
            with self.zoo.db.transaction():
                self.zoo.signals.withdraw(signal_id)
                self.zoo.part(Post).respond(PRIME, request, {"text": "cancelled", "outcome": "cancelled"})

    def _on_queued(self, soul: str) -> None:
        if soul in self.attempts:
            return
        if soul not in self._gathering or self.zoo.signals.next_kind(soul) != "notice":
            self._bell.ring()

    def _offer(self, member: Member) -> None:
        kind = self.zoo.signals.next_kind(member.name)
        if kind is None:
            self.zoo.part(Post).waiting.discard(member.name)
            self.zoo.events.changed.publish(None)
            return
        if is_held := kind == "notice" and self.zoo.part(Disks).keep_waiting(member.name):
            kind = self.zoo.signals.next_kind(member.name, past_notices=True)
        at_work = sum(attempt.delivery.kind != "notice" for attempt in self.attempts.values())
        has_room = at_work < self.zoo.settings.oversight.max_runs
        may_start = member.name not in self._gathering if kind == "notice" else kind and has_room
        if may_start and (delivery := self.zoo.signals.next_delivery(member.name, past_notices=is_held)):
            member.occupation = attempt = self.attempts[member.name] = self._begin(delivery)
            self.zoo.tasks.create_task(self._perform(member, attempt))

    def _begin(self, delivery: Delivery) -> Attempt:
        zoo, cause, soul = self.zoo, delivery.cause, delivery.soul
        scheduled = cause.principal == PRIME and cause.type == "request"
        trigger = "schedule" if scheduled else "operator" if cause.principal == OPERATOR else "signal"
        with zoo.db.transaction():
            zoo.signals.count_attempt(delivery)
            self._turns[soul] = id = zoo.runs.begin(
                soul=soul,
                trigger=trigger,
                kind=delivery.kind,
                signal=cause.id,
                thread=cause.thread,
                attempt=delivery.attempts + 1,
                missed=cause.data.get("missed", 0) if scheduled else 0,
                started=zoo.clock.now(),
            )
        deadline = zoo.clock.steady() + zoo.settings.souls[soul].timeout_seconds
        origin = "" if delivery.kind == "notice" else cause.origin
        return Attempt(Run(id, soul, cause.thread, cause.hops, origin, deadline), delivery)

    async def _perform(self, member: Member, attempt: Attempt) -> None:
        zoo, run = self.zoo, attempt.run
        zoo.events.run_started.publish(zoo.runs.get(run.id) or {})
        zoo.events.changed_a_little()
        if attempt.delivery.attempts >= MAX_ATTEMPTS:
            attempt.end(Ending("failed", Result(error="Prime ended in mid-run"), Then.RETRY))
        answer = asyncio.ensure_future(self._deliver(member, attempt))
        answer.add_done_callback(attempt.reported)
        try:
            ending = await asyncio.shield(attempt.ending)
        except asyncio.CancelledError:
            self._commit(attempt, Ending("cancelled", Result(error="the Zoo went down"), Then.REQUEUE))
            raise
        if attempt.delivery.kind == "notice" and ending.outcome == "failed":
            # No response would tell anyone that the batch was lost. A disk that is away or full costs it no attempt.
            is_excused = await zoo.part(Disks).may_have_failed(member.name)
            ending = replace(ending, then=Then.REQUEUE if is_excused else Then.RETRY)
        await zoo.gate.end(run)
        if not answer.done() and member.life.phase is Phase.READY:
            await self._call_off(member, answer)
        answer.cancel()
        self._commit(attempt, ending)
        if zoo.signals.next_kind(member.name) is None:
            zoo.part(Post).waiting.discard(member.name)
        if _should_gather(attempt):
            self._gathering[member.name] = zoo.clock.steady() + GATHER_SECONDS
        member.occupation = None
        del self.attempts[member.name]
        zoo.part(Fleet).keep_awake(member.name)
        zoo.events.run_ended.publish(zoo.runs.get(run.id) or {})
        zoo.events.changed.publish(None)

    async def _deliver(self, member: Member, attempt: Attempt) -> Any:
        if attempt.is_over():
            return {}
        try:
            return await member.wire.call("deliver", self._order(attempt))
        except ZooError as error:
            if error.kind == "busy":  # It died as we spoke, and the crash will end this attempt.
                await asyncio.sleep(CANCEL_SECONDS)
            raise

    async def _call_off(self, member: Member, answer: asyncio.Future[Any]) -> None:
        """A soul that will not drop a finished run is replaced."""
        with suppress(TimeoutError, ZooError):
            async with asyncio.timeout(CANCEL_SECONDS):
                await member.wire.call("cancel")
                await asyncio.wait([answer])
        if not answer.done():
            member.feed(Event.UNWANTED)

    def _order(self, attempt: Attempt) -> dict[str, Any]:
        zoo, run, delivery = self.zoo, attempt.run, attempt.delivery
        order = plain_order(zoo, run, delivery.kind, delivery.signals.values()) | {
            "duty": duty_module(run.soul),
            "options": zoo.settings.souls[run.soul].options,
            "memory": zoo.runs.memory(run.soul),
            "in_conversation": delivery.kind == "answer" and bool(zoo.runs.conversation(run.soul, run.thread)),
        }
        for part in zoo.parts:
            part.brief(run, order)
        return order

    def _commit(self, attempt: Attempt, ending: Ending) -> None:
        """The outcome, the acknowledgement and the response are one transaction."""
        zoo, run, delivery = self.zoo, attempt.run, attempt.delivery
        result = Result(**zoo.mask.within(ending.result.model_dump(exclude_defaults=True)))
        result.error = result.problem if ending.outcome == "partial" else result.error
        is_dead = ending.then is Then.RETRY and delivery.attempts + 1 >= MAX_ATTEMPTS
        if ending.then is Then.RETRY:
            fate = f"after {MAX_ATTEMPTS} tries it is a dead letter" if is_dead else "it will be tried again"
            result.error = f"{result.error} while handling this signal; {fate}"
        with zoo.db.transaction():
            zoo.runs.end(
                run.id,
                result.transcript,
                outcome=ending.outcome,
                reply=result.reply,
                error=result.error,
                tokens=run.counts.get("tokens", 0),
                cost=run.counts.get("cost", 0) / NANO,
                files=to_json(run.files),
                ended=zoo.clock.now(),
            )
            if ending.outcome in FINISHED:
                self._keep(attempt, result)
            if is_dead:
                self._bury(delivery, result.error or "")
            if ending.then is Then.REQUEUE:
                zoo.signals.count_attempt(delivery, -1)
            elif ending.then is Then.DONE or is_dead:
                self._conclude(attempt, ending.outcome, result)
        level = logging.DEBUG if (delivery.kind, ending.outcome) == ("notice", "ok") else logging.INFO
        log.log(level, "run %d of %s: %s %s", run.id, run.soul, ending.outcome, one_line(result.error or ""))
        zoo.events.run_closed.publish(Closing(run, delivery.cause, ending.outcome, result))

    def _keep(self, attempt: Attempt, result: Result) -> None:
        zoo, run = self.zoo, attempt.run
        if result.memory is not None:
            zoo.runs.keep_memory(run.soul, result.memory)
        if result.conversation:
            zoo.runs.keep_conversation(run.soul, run.thread, result.conversation, zoo.clock.now())

    def _bury(self, delivery: Delivery, why: str) -> None:
        self.zoo.signals.bury(delivery, why, self.zoo.clock.now())
        text = f"A signal to {delivery.soul} became a dead letter: {why}. See `zoo signals --dead`."
        soul, private = delivery.soul, delivery.cause.private
        self.zoo.alerts.hold(f"dead-letter:{soul}", text, soul=soul, seconds=86400, private=private)

    def _conclude(self, attempt: Attempt, outcome: str, result: Result) -> None:
        run, delivery, post = attempt.run, attempt.delivery, self.zoo.part(Post)
        self.zoo.signals.acknowledge(delivery)
        run_alerts.record(self.zoo.alerts, delivery, run.id, outcome, result)
        summary = {"run": run.id, "outcome": outcome}
        if delivery.cause.type == "request":
            text = result.reply if outcome in FINISHED else f"{outcome}: {result.error}"
            cause = {"error": one_line(result.error or "", 600)} if outcome == "partial" else {}
            post.respond(run.soul, delivery.cause, {"text": text} | summary | cause)
        if delivery.kind != "notice":
            post.report_done(run.soul, delivery.cause, summary)


def _should_gather(attempt: Attempt) -> bool:
    """Behind a full batch or a second try more is waiting, and a soul that has sent something may be in an exchange."""
    delivery = attempt.delivery
    if delivery.attempts and attempt.ending.result().outcome in FINISHED:
        return False
    return delivery.kind == "notice" and len(delivery.signals) < BATCH and not attempt.run.counts.get("sent")


def helper_order(zoo: "Zoo", run: Run, id: str, prompt: str) -> dict[str, Any]:
    """For a process that takes one turn, on Prime's word."""
    task = Signal(id, "request", PRIME, run.soul, int(zoo.clock.now()), {"text": prompt}, principal=PRIME)
    return plain_order(zoo, run, "question", [task]) | {"helper": True, "has_model": True}


def plain_order(zoo: "Zoo", run: Run, kind: str, signals: Iterable[Signal]) -> dict[str, Any]:
    """An order with nothing of the soul's own in it."""
    now = zoo.local_time()
    offset = now.utcoffset()
    return {
        "run": run.id,
        "kind": kind,
        "signals": [_for_soul(signal) for signal in signals],
        "now": now.timestamp(),
        "utc_offset": offset.total_seconds() if offset else 0,
        "max_iterations": zoo.settings.souls[run.soul].max_iterations,
        "duty": None,
        "options": {},
        "memory": {},
        "in_conversation": False,
    }


def _for_soul(signal: Signal) -> dict[str, Any]:
    """Prime's own requests carry the operator's words too: they are the jobs of zoo.toml."""
    by_operator = signal.principal in TRUSTED and signal.type == "request"
    return signal.as_json() | {"by_operator": by_operator, "event": None}
