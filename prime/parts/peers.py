"""What a peer's signals may do here, and what becomes of ours that a peer refuses or never answers."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bridges.signals import may_ask
from bus.link.envelope import holder, open_envelope, peer_of
from bus.link.letters import PATIENCE_SECONDS
from bus.signal import BROADCAST, PRIME, Signal
from identities.errors import Denied, UsageError, ZooError
from prime.part import Part
from prime.parts.fleet import Fleet
from prime.parts.models import Models
from prime.parts.post import Post
from prime.settings.sections.peers import Peer, PeerSettings
from prime.tasks import Bell

TAKEN_SECONDS = 60  # How long the operator waits for a peer to take a request.


class Peers(Part):
    @property
    def by_name(self) -> dict[str, Peer]:
        return self.zoo.settings.section(PeerSettings).by_name

    def holders(self) -> Mapping[str, Mapping[str, Any]]:
        return {holder(name): peer.caps.model_dump() for name, peer in self.by_name.items()}

    def reload(self) -> None:
        for name in self.zoo.part(Post).carriage.peers() - self.by_name.keys():
            self._give_up(name, 0, f"{name} is no longer a peer")

    async def prune(self, before: float) -> None:
        self.zoo.part(Post).carriage.letters.prune()
        for name in self.by_name:
            self._give_up(name, PATIENCE_SECONDS, f"{name} gave no answer in {PATIENCE_SECONDS // 86400} days")

    def take(self, peer: str, untrusted_envelope: object) -> None:
        signal, post = open_envelope(peer, untrusted_envelope), self.zoo.part(Post)
        if self.zoo.signals.get(signal.id):
            raise ZooError(f"the id {signal.id} belongs to a signal that is here already")
        request = self.zoo.signals.get(str(signal.data.get("in_reply_to"))) if signal.type == "response" else None
        if request and post.carriage.claim(peer, request.id):  # Asking is leave to answer.
            post.take_response(request, signal)
            return
        try:
            signal = replace(signal, to=self._admit(signal), thread=self._thread(peer, signal))
        except Denied as error:
            self.zoo.audit.record(holder(peer), "denied", "ask", "signal_send", f"{signal.sender}: {error}")
            raise
        post.submit(signal)
        self.zoo.audit.record(holder(peer), "call", "ask", "signal_send", f"{signal.sender} > {signal.to}: {signal.id}")

    def refused(self, peer: str, id: str, reason: str) -> None:
        """A request gets its one response, as a failure. Any other signal becomes a dead letter."""
        post, signal = self.zoo.part(Post), self.zoo.signals.get(id)
        if post.carriage.claim(peer, id) and signal:
            post.respond(PRIME, signal, {"text": f"failed: {reason}", "outcome": "failed"})
        elif signal:
            self.zoo.signals.bury_unrouted(signal, reason, self.zoo.clock.now())
            text = f"A signal to {signal.to} became a dead letter: {reason}. See `zoo signals --dead`."
            self.zoo.alerts.hold(f"dead-letter:{holder(peer)}", text, seconds=86400)

    async def request(self, address: str, data: dict[str, Any], thread: str | None) -> dict[str, Any]:
        """The operator asks a peer's soul, and waits. The result has the shape of a run."""
        post, bell, responses = self.zoo.part(Post), Bell(), list[Signal]()
        self.zoo.part(Fleet).require_unpaused(address)
        request = post.from_operator("request", address, data, thread, urgent=True)

        def on_signal(signal: Signal) -> None:
            is_ours = signal.principal in (PRIME, holder(peer_of(request.to))) and signal.type == "response"
            if is_ours and signal.data.get("in_reply_to") == request.id:
                responses.append(signal)
                bell.ring()

        with self.zoo.events.signal.listening(on_signal):
            if not await bell.wait(TAKEN_SECONDS):
                if post.carriage.letters.is_waiting(peer_of(request.to), request.id):
                    where = f"The request waits; its answer will be in `zoo signals --thread {request.thread[:8]}`"
                    raise ZooError(f"{peer_of(request.to)} does not answer (see `zoo peers list`). {where}")
                await bell.wait()
        await self.zoo.db.synced()
        return _as_run(request, responses[0].data, responses[0].text)

    def _admit(self, signal: Signal) -> str:
        """The receiver's proper name. A peer learns nothing of the souls that it may not ask."""
        scope, to, most = self.zoo.grants.scope(signal.principal, "ask"), "", self.zoo.settings.oversight.max_hops
        with suppress(UsageError):
            to = self.zoo.part(Post).address(signal.to)
        if not (scope and to and (to == BROADCAST or may_ask(scope, to))):
            allowed = [soul for soul in self.zoo.settings.fleet if may_ask(scope, soul)]
            raise Denied(f"this peer may not signal {signal.to}; it may ask {', '.join(allowed) or 'no soul'}")
        if signal.hops > most:
            raise Denied(f"this chain of signals has passed the receiver's max_hops ({most})")
        if signal.urgent and to in self.zoo.settings.fleet:
            self.zoo.part(Fleet).require_free(to)
            if signal.data.get("duty") is not True:
                self.zoo.gate.note_if_lacking(to, "model", "model_complete")
                self.zoo.part(Models).require_usable(to)
        return to

    def _thread(self, peer: str, signal: Signal) -> str:
        """A thread holds conversations, so a peer joins none but those that have crossed its link."""
        return signal.thread if self.zoo.signals.is_open_to(signal.thread, holder(peer)) else secrets.token_hex(32)

    def _give_up(self, peer: str, seconds: float, reason: str) -> None:
        carriage = self.zoo.part(Post).carriage
        with self.zoo.db.transaction():
            overdue = dict.fromkeys(carriage.letters.overdue(peer, seconds), reason)
            carriage.letters.settle(peer, overdue, lambda id, why: self.refused(peer, id, why))
            for id in carriage.unanswered(peer, seconds):
                self.refused(peer, id, reason)


def _as_run(request: Signal, untrusted: dict[str, Any], text: str) -> dict[str, Any]:
    id, outcome = untrusted.get("run"), untrusted.get("outcome")
    outcome = outcome if outcome in ("ok", "partial", "cancelled") else "failed"
    result = (
        {"reply": text, "error": None} if outcome == "ok" else {"reply": "", "error": text.partition(": ")[2] or text}
    )
    if outcome == "partial":
        result = {"reply": text, "error": str(untrusted.get("error", "the peer named no cause"))}
    if not isinstance(id, int):
        raise ZooError(f"{request.to}: {result['error'] or text}")
    facts = {"id": id, "soul": request.to, "trigger": "operator", "signal": request.id, "thread": request.thread}
    return facts | {"outcome": outcome, "tokens": 0, "cost": 0, "files": []} | result
