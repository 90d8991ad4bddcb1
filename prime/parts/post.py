"""The broker's rules: who may send what, who gets it, and the stamps that no sender can forge."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bridges.declare import Run
from bridges.signals import may_ask
from bus.link.carriage import Carriage
from bus.link.envelope import holder, peer_of
from bus.log import Kind
from bus.signal import BROADCAST, LOCAL, MAX_DATA_BYTES, NAME, OPERATOR, PRIME, Signal, parse_signal, sign_signal
from identities.errors import Denied, UsageError, ZooError
from identities.text import to_json
from prime.part import Part, bus_operation, control
from prime.parts.privacy import Privacy
from prime.settings.sections.peers import PeerSettings

if TYPE_CHECKING:
    from prime.zoo import Zoo

TRUSTED = (OPERATOR, PRIME)
Reach = Callable[[str], bool] | None  # Whether a listener may get a broadcast. By default its sender's grant decides.


class Post(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.waiting = set(zoo.signals.queued())  # Souls whose queues may hold something.
        self.carriage = Carriage(zoo.db, zoo.clock)
        zoo.events.alert.listen(self._broadcast_alert)

    def supplies(self) -> Mapping[str, object]:
        return {"post": self}

    def address(self, name: str) -> str:
        soul, at, peer = name.strip().lower().partition("@")
        if not at:
            return soul if soul in (BROADCAST, OPERATOR) else self.zoo.settings.soul_named(name)
        if not NAME.fullmatch(soul):
            raise UsageError(f"{name[:70]!r} is no address; write a peer's soul as soul@zoo")
        return f"{soul}@{self.zoo.settings.section(PeerSettings).named(peer)}"

    def check_hops(self, run: Run) -> None:
        most = self.zoo.settings.oversight.max_hops
        if run.hops >= most:
            text = f"A chain of signals was stopped at {run.soul}, after {most} hops (oversight.max_hops)."
            self.zoo.alerts.hold(f"hops:{run.soul}", text, soul=run.soul, seconds=3600)
            raise Denied(f"this chain of signals has reached max_hops ({most}); finish without sending more")

    @bus_operation
    async def send(self, run: Run, untrusted_body: dict[str, Any]) -> Any:
        """A signal that a soul has signed passes the same gate as any other use of a capability."""
        try:
            signal = parse_signal(untrusted_body.get("event"))
            if not signal.event or (signal.sender, signal.event["pubkey"]) != (run.soul, self._public(run.soul)):
                raise Denied(f"{run.soul} may send only in its own name, with its own key")
            if self.zoo.mask(signal.event["content"]) != signal.event["content"]:
                raise Denied("a signal may not hold a key or a secret")
        except ZooError as error:
            self.zoo.gate.refuse(run, "ask", "signal_send", error)
        arguments = {"to": signal.to, "signal": signal.type, "data": signal.data}
        return await self.zoo.gate.call(run, "ask", "signal_send", arguments, signed=signal)

    async def send_for(
        self, run: Run, type: str, to: str, data: dict[str, Any], signed: Signal | None, reach: Reach = None
    ) -> Signal:
        signal = signed or self._sign(run.soul, type, self.address(to), data)
        if not self.zoo.signals.has(signal.id):
            to, hops = self.address(signal.to), run.hops + 1
            stamped = replace(signal, to=to, principal=run.soul, origin=run.origin, thread=run.thread, hops=hops)
            self.submit(stamped, reach=reach)
            run.count("sent")
        await self.zoo.db.synced()
        return signal

    def take_dropped(self, signal: Signal) -> None:
        to = self.address(signal.to)
        if to != BROADCAST and not may_ask(self.zoo.grants.scope(LOCAL, "ask"), to):
            self.zoo.audit.record(LOCAL, "denied", "ask", "signal_send", f"a dropped file may not signal {to}")
            raise Denied(f"a dropped file may not signal {to}; see local.caps.ask in zoo.toml")
        if self.zoo.signals.is_private(signal.id):
            raise Denied(f"the id {signal.id} belongs to a conversation; give this signal a new id, or none")
        self.submit(replace(signal, to=to, principal=LOCAL, thread=signal.id))

    @control
    async def send_signal(self, type: str, to: str, data: dict[str, Any]) -> dict[str, Any]:
        signal = self.from_operator(type, to, data)
        await self.zoo.db.synced()
        return signal.as_json()

    def from_operator(
        self, type: str, to: str, data: dict[str, Any], thread: str | None = None, *, urgent: bool = False
    ) -> Signal:
        try:
            signal = self._sign(OPERATOR, type, self.address(to), data)
        except ZooError as error:
            raise UsageError(str(error)) from None
        return self.submit(replace(signal, thread=thread or signal.id, urgent=urgent))

    def announce(self, type: str, to: str, data: dict[str, Any]) -> Signal:
        """Send as Prime."""
        signal = self._sign(PRIME, type, to, data)
        return self.submit(replace(signal, thread=signal.id), refusable=False)

    def respond(self, sender: str, request: Signal, data: dict[str, Any]) -> Signal:
        """The one response to a request. It reaches a soul only if that soul really sent the request."""
        data = _fitted(data | {"in_reply_to": request.id})
        return self.take_response(request, self._sign(sender, "response", _return_address(request), data))

    def take_response(self, request: Signal, response: Signal) -> Signal:
        """Its stamps come from the request, so a peer that answers can add hops but never shed them."""
        hops = max(response.hops, request.hops + 1)
        signal = replace(self._following(request, response), to=_return_address(request), hops=hops)
        heard = request.principal in self.zoo.settings.fleet and hops <= self.zoo.settings.oversight.max_hops
        return self._record(signal, {request.principal: "answer"} if heard else {}, refusable=False)

    def report_done(self, soul: str, cause: Signal, data: dict[str, Any]) -> None:
        """Broadcast that a run has ended. That says nothing of its subject, so it is never private."""
        signal = self._following(cause, self._sign(soul, "task_complete", BROADCAST, data))
        self._append(signal, dict.fromkeys(self._listeners(signal), "notice"), refusable=False)

    def report_post(self, run: Run, data: dict[str, Any]) -> None:
        """It wakes nobody, and puts the post among the soul's sent signals."""
        signal = self._sign(run.soul, "publish", OPERATOR, _fitted(data))
        self._record(replace(signal, origin=run.origin, thread=run.thread, hops=run.hops + 1), {}, refusable=False)

    def submit(self, signal: Signal, *, refusable: bool = True, reach: Reach = None) -> Signal:
        """Route a signal whose stamps are set and whose sender may reach its receiver."""
        if not signal.origin and signal.principal not in TRUSTED:
            signal = replace(signal, origin=signal.principal)
        return self._record(signal, self._routes(signal, reach), refusable=refusable)

    def _routes(self, signal: Signal, reach: Reach) -> dict[str, Kind]:
        """A broadcast goes to the souls that listen for its type. A request has one response, so one receiver."""
        receivers = [signal.to] if signal.to in self.zoo.settings.fleet else []
        if signal.to == BROADCAST:
            scope = ["*"] if signal.principal in TRUSTED else self.zoo.grants.scope(signal.principal, "ask")
            receivers = [soul for soul in self._listeners(signal) if (reach(soul) if reach else may_ask(scope, soul))]
        if signal.type == "request":
            return dict.fromkeys(receivers[:1], "duty" if signal.data.get("duty") is True else "question")
        is_answer = signal.type == "response" and signal.to != BROADCAST and signal.principal in self.zoo.settings.fleet
        return dict.fromkeys(receivers, "answer" if is_answer else "notice")

    def _listeners(self, signal: Signal) -> list[str]:
        fleet = self.zoo.settings.fleet
        return [name for name, soul in fleet.items() if signal.type in soul.listens and name != signal.principal]

    def _record(self, signal: Signal, routes: dict[str, Kind], *, refusable: bool) -> Signal:
        """Store a signal. A thread is private from the first words of anyone but a soul or a dropped file."""
        is_from_a_person = signal.principal != LOCAL and signal.principal not in self.zoo.settings.fleet
        is_private = (is_from_a_person and signal.is_talk) or self.zoo.signals.is_private(signal.thread)
        return self._append(replace(signal, private=signal.private or is_private), routes, refusable=refusable)

    def _append(self, signal: Signal, routes: dict[str, Kind], *, refusable: bool) -> Signal:
        def tell() -> None:
            self.waiting.update(routes)
            for soul in routes:
                self.zoo.events.queued.publish(soul)
            self.zoo.events.signal.publish(signal)
            self.zoo.events.changed_a_little()

        with self.zoo.db.transaction():
            self.zoo.signals.append(signal, routes, self.zoo.clock.now(), refusable=refusable)
            if peer_of(signal.to) in self.zoo.settings.section(PeerSettings).by_name:
                self.carriage.send(signal, refusable=refusable)
            self.zoo.db.after_commit(tell)
        return signal

    def _following(self, cause: Signal, signal: Signal) -> Signal:
        return replace(signal, origin=cause.origin, thread=cause.thread, hops=cause.hops + 1)

    def _sign(self, sender: str, type: str, to: str, data: dict[str, Any]) -> Signal:
        try:
            key = self.zoo.key if sender in TRUSTED else self.zoo.key_of(sender)
        except ZooError:
            key, sender = self.zoo.key, PRIME
        signal = sign_signal(key, type, sender, to, self.zoo.mask.within(data), self.zoo.clock.now())
        return replace(signal, principal=sender)

    def _public(self, soul: str) -> str:
        return self.zoo.key_of(soul).public

    def _broadcast_alert(self, alert: dict[str, Any]) -> None:
        alert = self.zoo.part(Privacy).alerts([alert])[0]
        self.announce("alert", BROADCAST, {key: alert[key] for key in ("cause", "text", "soul")})


def _fitted(data: dict[str, Any]) -> dict[str, Any]:
    while len(to_json(data).encode()) > MAX_DATA_BYTES:
        data = data | {"text": data["text"][: len(data["text"]) * 3 // 4] + " [cut]"}
    return data


def _return_address(request: Signal) -> str:
    """A dropped file may claim any sender, but only a peer's own request is answered across its link."""
    if request.principal == holder(peer_of(request.sender)) and peer_of(request.sender):
        return request.sender
    return request.sender if NAME.fullmatch(request.sender) and request.sender != BROADCAST else LOCAL
