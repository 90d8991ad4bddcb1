"""Decides what a peer's signals may do here, and what becomes of ours that a peer refuses or never answers."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import get_args

from bridges.authority.audit import Audit
from bridges.authority.grants import Grants
from bridges.host.alerts import Alerts
from bridges.host.api import Config, Roster, Signals, Souls
from bridges.host.messages import Outcome, RunSummary
from bridges.host.service import Service
from bridges.model.service import Models
from bridges.peers.envelope import holder, open_envelope, peer_of
from bridges.peers.letters import PATIENCE_SECONDS
from bridges.peers.queue import PeerQueue
from bridges.peers.settings import PeerSettings
from bridges.signals.capability import may_ask
from bus.labels import outside
from bus.log import SignalLog
from bus.signal import BROADCAST, PRIME, Signal
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, UsageError, ZooError

TAKEN_SECONDS = 60  # How long the operator waits for a peer to take a request.


@dataclass(eq=False)
class PeerPolicy(Service):
    settings: Config[PeerSettings]
    roster: Config[Roster]
    db: Database
    clock: Clock
    alerts: Alerts
    signals: SignalLog
    audit: Audit
    grants: Grants
    queue: PeerQueue
    router: Signals
    souls: Souls
    models: Models

    def commit(self) -> None:
        for name in self.queue.peers() - self.settings().by_name.keys():
            self._give_up(name, 0, f"{name} is no longer a peer")

    async def prune(self, before: float) -> None:
        self.queue.letters.prune()
        for name in self.settings().by_name:
            self._give_up(name, PATIENCE_SECONDS, f"{name} gave no answer in {PATIENCE_SECONDS // 86400} days")

    def take(self, peer: str, untrusted_envelope: object) -> None:
        signal = open_envelope(peer, untrusted_envelope)
        if self.signals.get(signal.id):
            raise ZooError(f"the id {signal.id} belongs to a signal that is here already")
        request = self.signals.get(str(signal.data.get("in_reply_to"))) if signal.type == "response" else None
        if request and self.queue.claim(peer, request.id):  # A peer that was asked needs no grant to answer.
            self.router.take_response(request, signal)
            return
        if request and peer_of(request.to) == peer and self._is_settled(request, peer):
            return
        try:
            signal = replace(signal, to=self._admit(signal), thread=self._thread(peer, signal))
        except Denied as error:
            self.audit.record(holder(peer), "denied", "ask", "signal_send", f"{signal.sender}: {error}")
            raise
        self.router.submit(signal)
        self.audit.record(holder(peer), "call", "ask", "signal_send", f"{signal.sender} > {signal.to}: {signal.id}")

    def refused(self, peer: str, id: str, reason: str) -> None:
        """Handle a signal that a peer will not take. A request gets a failed response; others become dead letters."""
        signal = self.signals.get(id)
        if self.queue.claim(peer, id) and signal:
            self.router.respond(PRIME, signal, {"text": f"failed: {reason}", "outcome": "failed"})
        elif signal:
            self.signals.bury_unrouted(signal, reason, self.clock.now())
            text = f"A signal to {signal.to} became a dead letter: {reason}. See `zoo signals --dead`."
            self.alerts.hold(f"dead-letter:{holder(peer)}", text, seconds=86400, labels=outside(f"@{peer}"))

    def is_untaken(self, address: str, request: str) -> bool:
        """Whether the peer has yet to take this request."""
        return self.queue.letters.is_waiting(peer_of(address), request)

    def withdraw(self, request: Signal) -> None:
        """Stop offering a request to its peer, and expect no response. One that the peer has taken runs on there."""
        if peer := peer_of(request.to):
            self.queue.letters.withdraw(peer, request.id)
            self.queue.claim(peer, request.id)

    def _is_settled(self, request: Signal, peer: str) -> bool:
        """Whether a request was cancelled, or has this peer's answer. A peer that is restored answers again."""
        if (response := self.signals.response_to(request.id)) is None:
            return False
        was_cancelled = (response.principal, response.data.get("outcome")) == (PRIME, "cancelled")
        return was_cancelled or response.principal == holder(peer)

    def _admit(self, signal: Signal) -> str:
        """Check a peer's signal, and give its receiver's proper name.

        A peer learns nothing of the souls that it may not ask.
        """
        scope, to, most = self.grants.scope(signal.principal, "ask"), "", self.roster().oversight.max_hops
        with suppress(UsageError):
            to = self.router.address(signal.to)
        if not (scope and to and (to == BROADCAST or may_ask(scope, to))):
            allowed = [soul for soul in self.roster().fleet if may_ask(scope, soul)]
            raise Denied(f"this peer may not signal {signal.to}; it may ask {', '.join(allowed) or 'no soul'}")
        if signal.hops > most:
            raise Denied(f"this chain of signals has passed the receiver's max_hops ({most})")
        if signal.urgent and to in self.roster().fleet:
            self.souls.require_free(to)
            if signal.data.get("duty") is not True:
                self.models.require_for_question(to)
        return to

    def _thread(self, peer: str, signal: Signal) -> str:
        """Choose a signal's thread. Threads hold conversations, so a peer joins only those that crossed its link."""
        return signal.thread if self.signals.is_open_to(signal.thread, holder(peer)) else secrets.token_hex(32)

    def _give_up(self, peer: str, seconds: float, reason: str) -> None:
        with self.db.transaction():
            overdue = dict.fromkeys(self.queue.letters.overdue(peer, seconds), reason)
            self.queue.letters.settle(peer, overdue, lambda id, why: self.refused(peer, id, why))
            for id in self.queue.unanswered(peer, seconds):
                self.refused(peer, id, reason)


def summary_of(request: Signal, response: Signal) -> RunSummary:
    """Read a response as the run that gave it. Raises if no run did."""
    untrusted, text = response.data, response.text
    outcome: Outcome = next((known for known in get_args(Outcome) if known == untrusted.get("outcome")), "failed")
    reply, error = text, None
    if outcome == "partial":
        error = str(untrusted.get("error", "the peer named no cause"))
    elif outcome != "ok":
        reply, error = "", text.partition(": ")[2] or text
    if not isinstance(id := untrusted.get("run"), int):
        raise ZooError(f"{request.to}: {error or text}")
    return {
        "id": id,
        "soul": request.to,
        "trigger": "operator",
        "signal": request.id,
        "thread": request.thread,
        "task": request.thread,
        "outcome": outcome,
        "tokens": 0,
        "cost": 0,
        "files": [],
        "reply": reply,
        "error": error,
    }
