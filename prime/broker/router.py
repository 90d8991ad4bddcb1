"""The broker's rules: who may send what, who gets it, and the stamps that no sender can forge."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace

from bridges.authority.audit import Audit
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.fleet.account import Account
from bridges.flow.store import FlowStore
from bridges.host.alerts import Alerts
from bridges.host.api import Config, Signals
from bridges.host.delivery import ReplyTo
from bridges.host.events import Events
from bridges.host.messages import Alert, Json
from bridges.host.service import Service
from bridges.peers.envelope import peer_of
from bridges.peers.queue import PeerQueue
from bridges.run import Run
from bridges.signals.capability import may_ask
from bus.delivery import Kind
from bus.labels import NONE, Labels
from bus.log import SignalLog
from bus.signal import BROADCAST, LOCAL, MAX_DATA_BYTES, NAME, OPERATOR, PRIME, Signal, parse_signal, sign_signal
from bus.signal_json import SignalJson
from identities.keys import Key
from identities.secrets import Mask
from prime.broker.privacy import Privacy
from prime.broker.replies import Replies
from prime.broker.requests import RequestTracker
from prime.broker.routes import listeners_of, return_address, routes_of
from prime.control.api import SignalApi
from prime.settings.keyring import Keyring
from prime.settings.schema import Settings
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, UsageError, ZooError
from zoolib.text import to_json

TRUSTED = (OPERATOR, PRIME)
Reach = Callable[[str], bool] | None  # Whether a listener may get a broadcast. By default its sender's grant decides.


@dataclass(eq=False)
class Router(Service, Signals, SignalApi):
    settings: Config[Settings]
    db: Database
    clock: Clock
    events: Events
    alerts: Alerts
    mask: Mask
    key: Key
    keys: Keyring
    signals: SignalLog
    audit: Audit
    grants: Grants
    gate: Gate
    privacy: Privacy
    queue: PeerQueue
    replies: Replies
    tracker: RequestTracker
    flow: FlowStore

    def __post_init__(self) -> None:
        self.waiting = set(self.signals.queued())  # Souls whose queues may hold something.
        self.events.alert.listen(self._broadcast_alert)

    def address(self, name: str) -> str:
        soul, at, peer = name.strip().lower().partition("@")
        if not at:
            return soul if soul in (BROADCAST, OPERATOR) else self.settings().soul_named(name)
        if not NAME.fullmatch(soul):
            raise UsageError(f"{name[:70]!r} is no address; write a peer's soul as soul@zoo")
        return f"{soul}@{self.settings().peers.named(peer)}"

    def check_limits(self, run: Run, type: str) -> None:
        """Refuse a signal that would take a chain too deep or a task too far. That fails the task."""
        limits = self.settings().oversight
        root = self.signals.requests.root_of(run.serves) if type == "request" else None
        if run.hops >= limits.max_hops:
            text = f"A chain of signals was stopped at {run.soul}, after {limits.max_hops} hops (oversight.max_hops)."
            why = f"this chain of signals has reached max_hops ({limits.max_hops})"
        elif root and root.limit_met:
            raise Denied("this task has reached max_hops or max_requests; finish without sending more")
        elif root and root.sent >= limits.max_requests:
            text = f"A task was stopped at {run.soul}, after {limits.max_requests} requests (oversight.max_requests)."
            why = f"this task has reached max_requests ({limits.max_requests})"
        else:
            return
        self.alerts.hold(f"hops:{run.soul}", text, soul=run.soul, seconds=3600)
        self.tracker.note_limit(run.serves, text)
        raise Denied(f"{why}; finish without sending more")

    async def send(self, run: Run, untrusted_body: Json) -> object:
        """Send a signal that a soul has signed. It passes the same gate as any other use of a capability."""
        try:
            signal = parse_signal(untrusted_body.get("event"))
            if not signal.event or (signal.sender, signal.event["pubkey"]) != (run.soul, self._public(run.soul)):
                raise Denied(f"{run.soul} may send only in its own name, with its own key")
            if self.mask(signal.event["content"]) != signal.event["content"]:
                raise Denied("a signal may not hold a key or a secret")
        except ZooError as error:
            self.gate.refuse(run, "ask", "signal_send", error)
        arguments = {"to": signal.to, "signal": signal.type, "data": signal.data}
        return await self.gate.call(run, "ask", "signal_send", arguments, signed=signal)

    async def send_for(
        self, run: Run, type: str, to: str, data: Json, signed: Signal | None, reach: Reach = None
    ) -> Signal:
        signal = signed or self._sign(run.soul, type, self.address(to), data)
        if not self.signals.has(signal.id):
            to = self.address(signal.to)
            stamped = replace(
                signal,
                to=to,
                principal=run.soul,
                origin=run.origin,
                thread=run.thread,
                hops=run.hops + 1,
                serves=run.serves if self._is_awaited(signal.type, to, run.thread) else "",
                labels=run.seen.labels,
            )
            self.submit(stamped, reach=reach)
            run.count("sent")
        await self.db.synced()
        return signal

    def take_dropped(self, signal: Signal) -> None:
        to = self.address(signal.to)
        if to != BROADCAST and not may_ask(self.grants.scope(LOCAL, "ask"), to):
            self.audit.record(LOCAL, "denied", "ask", "signal_send", f"a dropped file may not signal {to}")
            raise Denied(f"a dropped file may not signal {to}; see local.caps.ask in zoo.toml")
        if self.signals.is_private(signal.id):
            raise Denied(f"the id {signal.id} belongs to a conversation; give this signal a new id, or none")
        self.submit(replace(signal, to=to, principal=LOCAL, thread=signal.id))

    async def send_signal(self, type: str, to: str, data: Json) -> SignalJson:
        signal = self.from_operator(type, to, data)
        await self.db.synced()
        return signal.as_json()

    def from_operator(
        self,
        type: str,
        to: str,
        data: Json,
        thread: str | None = None,
        *,
        urgent: bool = False,
        reply_to: ReplyTo | None = None,
    ) -> Signal:
        try:
            signal = self._sign(OPERATOR, type, self.address(to), data)
        except ZooError as error:
            raise UsageError(str(error)) from None
        with self.db.transaction():
            if reply_to:
                self.replies.expect(signal, reply_to)
            return self.submit(replace(signal, thread=thread or signal.id, urgent=urgent))

    def send_again(self, request: Signal) -> Signal:
        """Send a request anew, with a new id and the stamps that it had. So it gains nobody's authority."""
        if request.principal == LOCAL:
            return self.submit(replace(request, id=secrets.token_hex(32), event=None))
        if request.principal not in (*TRUSTED, *self.settings().fleet):
            raise UsageError(f"{request.sender} made this request, and only they can make it again")
        signed = self._sign(request.principal, request.type, request.to, request.data)
        return self.submit(replace(request, id=signed.id, event=signed.event, timestamp=signed.timestamp))

    def announce(self, type: str, to: str, data: Json, origin: str = "", labels: Labels = NONE) -> Signal:
        """Send a signal as Prime. With an `origin` it speaks for that one, and not for the operator."""
        signal = self._sign(PRIME, type, to, data)
        return self.submit(replace(signal, thread=signal.id, origin=origin, labels=labels), refusable=False)

    def respond(self, sender: str, request: Signal, data: Json) -> Signal:
        """Send the one response to a request. It reaches a soul only if that soul really sent the request."""
        data = _fitted(data | {"in_reply_to": request.id})
        response = self._sign(sender, "response", return_address(request), data)
        return self.take_response(request, replace(response, labels=self.flow.labels(sender, request.thread)))

    def pass_decision(self, request: Signal, data: Json) -> Signal:
        """Send the response to a request that the operator has decided. It is no hop, as a person ends any loop."""
        self.tracker.note_decision(request.serves)
        return self._route_response(request, self._primes_response(request, data), request.hops - 1)

    def pass_lapse(self, request: Signal, data: Json) -> Signal:
        """Send the response to a request that the operator has left undecided. That is a hop."""
        return self._route_response(request, self._primes_response(request, data), request.hops)

    def take_response(self, request: Signal, response: Signal) -> Signal:
        """Route a signed response. Its stamps come from the request, so a peer that answers sheds no hop.

        Within a task the asker goes on at its own depth, and `max_requests` ends a loop. Elsewhere hops must.
        """
        hops = request.hops - 1 if request.serves else max(response.hops, request.hops + 1)
        return self._route_response(request, response, hops)

    def settle(self, id: str) -> None:
        """Answer a request if its response is due, and close it once nothing is left of its work."""
        if (request := self.signals.requests.get(id)) is None:
            return
        if (data := self.tracker.due_response(request)) and (signal := self.signals.get(id)):
            self.respond(request.receiver, signal, data)
        elif self.tracker.close_if_over(id):
            self.settle(request.serves)

    def _primes_response(self, request: Signal, data: Json) -> Signal:
        signal = self._sign(PRIME, "response", return_address(request), _fitted(data | {"in_reply_to": request.id}))
        return replace(signal, labels=request.labels)  # It may quote the request, as a choice that was picked does.

    def _route_response(self, request: Signal, response: Signal, hops: int) -> Signal:
        signal = replace(self._following(request, response), to=return_address(request), hops=hops)
        signal = replace(signal, serves=request.serves, answers=request.id)
        with self.db.transaction():
            self.tracker.note_response(request, signal)
            if request.to == OPERATOR:
                self.replies.close_question(request, signal)
            elif request.principal in TRUSTED:
                self.replies.deliver(request, signal)
            routes: dict[str, Kind] = {request.principal: "answer"} if self._wakes_asker(request, signal) else {}
            signal = self._record(signal, routes, refusable=False)
            self.settle(request.id)
            self.settle(request.serves)
        self.db.after_commit(lambda: self.events.changed.publish(None))
        return signal

    def _wakes_asker(self, request: Signal, response: Signal) -> bool:
        """Whether a response starts a run. It does not for a cancelled task, or past the last hop."""
        soul, most = request.principal, self.settings().oversight.max_hops
        if soul not in self.settings().fleet or (request.serves and not self.signals.requests.get(request.serves)):
            return False
        if response.hops > most:
            text = (
                f"An answer from {response.sender} did not reach {soul}, as its chain of signals had passed "
                f"{most} hops (oversight.max_hops). See `zoo signals --thread {request.thread[:8]}`."
            )
            self.alerts.hold(f"hops:{soul}:answer", text, soul=soul, seconds=86400)
            self.tracker.note_limit(request.serves, text)
        return response.hops <= most

    def report_done(self, soul: str, cause: Signal, account: Account, labels: Labels) -> None:
        """Broadcast that a run has ended. That says nothing of its subject, so it is never private.

        The soul itself hears of a conversation that wrote files, or Scribe's log would lack Scribe's edits.
        """
        signal = self._sign(soul, "task_complete", BROADCAST, account.model_dump(exclude_defaults=True))
        signal, fleet = replace(self._following(cause, signal), labels=labels), self.settings().fleet
        heard = replace(signal, principal=PRIME) if account.files and account.kind != "duty" else signal
        with self.db.transaction():
            self._append(signal, dict.fromkeys(listeners_of(heard, fleet), "notice"), refusable=False)

    def report_post(self, run: Run, data: Json) -> None:
        """Record a published post among the soul's sent signals. It wakes nobody."""
        signal = self._sign(run.soul, "publish", OPERATOR, _fitted(data))
        self._record(replace(signal, origin=run.origin, thread=run.thread, hops=run.hops + 1), {}, refusable=False)

    def submit(self, signal: Signal, *, refusable: bool = True, reach: Reach = None) -> Signal:
        """Route a signal whose stamps are set and whose sender may reach its receiver."""
        if not signal.origin and signal.principal not in TRUSTED:
            signal = replace(signal, origin=signal.principal)
        if signal.to != OPERATOR:
            routes = routes_of(signal, self.settings().fleet, reach or self._reach_of(signal.principal))
            return self._record(signal, routes, refusable=refusable)
        is_private = signal.private or signal.type == "request"  # The answer will be the operator's words.
        with self.db.transaction():
            self.replies.tell(signal := self._record(replace(signal, private=is_private), {}, refusable=refusable))
        return signal

    def _reach_of(self, sender: str) -> Callable[[str], bool]:
        return lambda soul: sender in TRUSTED or may_ask(self.grants.scope(sender, "ask"), soul)

    def _record(self, signal: Signal, routes: dict[str, Kind], *, refusable: bool) -> Signal:
        """Store a signal. A thread is private from the first words of anyone but a soul or a dropped file."""
        is_from_a_person = signal.principal != LOCAL and signal.principal not in self.settings().fleet
        if (is_from_a_person and signal.is_talk) or self.signals.is_private(signal.thread):
            signal = replace(signal, private=True)
        with self.db.transaction():
            self._append(signal, routes, refusable=refusable)
            if signal.type == "request" and (routes or signal.to == OPERATOR or peer_of(signal.to)):
                self.tracker.note_request(signal, next(iter(routes), signal.to))
        return signal

    def _is_awaited(self, type: str, to: str, thread: str) -> bool:
        """Whether the sender's request stays open for such a signal.

        A notice counts only in a conversation with a person. A duty's notices stay free to come in batches.
        """
        return type == "request" or (to != BROADCAST and self.signals.is_private(thread))

    def _append(self, signal: Signal, routes: dict[str, Kind], *, refusable: bool) -> None:
        """Queue a signal, as part of the caller's transaction."""

        def tell() -> None:
            self.waiting.update(routes)
            for soul in routes:
                self.events.queued.publish(soul)
            self.events.signal.publish(signal)
            self.events.changed_a_little()

        self.signals.append(signal, routes, self.clock.now(), refusable=refusable)
        if peer_of(signal.to) in self.settings().peers.by_name:
            self.queue.send(signal, refusable=refusable)
        self.db.after_commit(tell)

    def _following(self, cause: Signal, signal: Signal) -> Signal:
        return replace(signal, origin=cause.origin, thread=cause.thread, hops=cause.hops + 1)

    def _sign(self, sender: str, type: str, to: str, data: Json) -> Signal:
        try:
            key = self.key if sender in TRUSTED else self.keys.of(sender)
        except ZooError:
            key, sender = self.key, PRIME
        signal = sign_signal(key, type, sender, to, self.mask.within(data), self.clock.now())
        return replace(signal, principal=sender)

    def _public(self, soul: str) -> str:
        return self.keys.of(soul).public

    def _broadcast_alert(self, alert: Alert) -> None:
        alert = self.privacy.of_alerts([alert])[0]
        data = {"cause": alert["cause"], "text": alert["text"], "soul": alert["soul"]}
        self.announce("alert", BROADCAST, data, labels=self.privacy.labels_of([alert]))


def is_operators(signal: Signal) -> bool:
    """Whether a signal's text is the operator's own.

    Prime's requests are if they are the jobs of zoo.toml. A soul's own job has an origin.
    Prime also carries the operator's answer to a question.
    """
    is_answer = (signal.principal, signal.type) == (PRIME, "response") and "question" in signal.data
    return is_answer or (signal.principal in TRUSTED and signal.type == "request" and not signal.origin)


def _fitted(data: Json) -> Json:
    while len(to_json(data).encode()) > MAX_DATA_BYTES:
        data = data | {"text": data["text"][: len(data["text"]) * 3 // 4] + " [cut]"}
    return data
