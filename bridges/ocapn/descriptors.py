"""Converts references to descriptors and back. Descriptors are named from the receiver's point of view."""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bridges.ocapn.certificates import Give, Receive, read_envelope
from bridges.ocapn.limits import ProtocolError
from bridges.ocapn.locators import Peer, Sturdyref
from bridges.ocapn.refs import Cancel, Promise, Ref, denial
from bridges.ocapn.syrup import Record, Symbol
from bridges.ocapn.tables import position

if TYPE_CHECKING:
    from bridges.ocapn.captp import Session

EXPORT, ANSWER = Symbol("desc:export"), Symbol("desc:answer")
OBJECT, PROMISE = Symbol("desc:import-object"), Symbol("desc:import-promise")
_DESCRIPTORS = {EXPORT.name, ANSWER.name, OBJECT.name, PROMISE.name, "desc:sig-envelope"}
_ATOMS = {bool, int, float, bytes, str, Symbol, type(None)}


class Far(Ref):
    """A reference to an object that the peer exported, or to its side of a promise."""

    def __init__(self, session: "Session", position: int, label: Symbol = EXPORT) -> None:
        self.vat, self.session = session.vat, session
        self.descriptor = Record(label, (position,))
        self.promise: Callable[[], Promise | None] = lambda: None

    def on_sever(self, callback: Callable[[str], object]) -> Cancel:
        return self.session.on_sever(callback)

    def deliver(self, args: tuple[Any, ...], answer: Promise | None) -> None:
        self.session.call(self, args, answer)


class Outgoing:
    """Describes the values of one message. If that cannot be sent, `withdraw` leaves the tables as they were."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._exported: list[int] = []
        self.deposits: list[Callable[[], None]] = []

    def describe(self, value: Any, depth: int = 1) -> Any:
        if type(value) in _ATOMS:
            return value
        if depth >= self._session.limits.depth:
            raise ValueError(f"values nest deeper than {self._session.limits.depth}")
        depth += 1
        if isinstance(value, (list, tuple)):
            return [self.describe(item, depth) for item in value]
        if isinstance(value, Ref):
            return self._describe_reference(value)
        if isinstance(value, dict):
            return {self.describe(key, depth): self.describe(item, depth) for key, item in value.items()}
        if isinstance(value, (set, frozenset)):
            return frozenset(self.describe(item, depth) for item in value)
        if isinstance(value, Record):
            if isinstance(value.label, Symbol) and value.label.name in _DESCRIPTORS:
                raise ValueError("data may not pose as a reference")
            return Record(self.describe(value.label, depth), tuple(self.describe(f, depth) for f in value.fields))
        return value.to_record() if isinstance(value, (Peer, Sturdyref, Receive)) else value

    def withdraw(self) -> None:
        for at in self._exported:
            self._session.exports.release(at, 1)

    def _describe_reference(self, ref: Ref) -> Record:
        session = self._session
        theirs = ref.pipeline if isinstance(ref, Promise) else ref
        # Goblins reads `desc:answer` only as a target, so a promise of an answer is exported like any other.
        if isinstance(theirs, Far) and theirs.session is session and theirs.descriptor.label is EXPORT:
            return theirs.descriptor
        if isinstance(ref, Far) and session.handoffs and (gift := session.handoffs.give(ref, session)):
            self.deposits.append(gift.deposit)
            return gift.envelope
        self._exported.append(at := session.exports.add(ref))
        return Record(PROMISE if isinstance(ref, Promise) else OBJECT, (at,))


def revive(session: "Session", untrusted: Any) -> Any:
    """Replace each descriptor in decoded data with a live reference."""
    kind = type(untrusted)
    if kind in _ATOMS:
        return untrusted
    if kind is list:
        return [revive(session, item) for item in untrusted]
    if kind is Record:
        if isinstance(untrusted.label, Symbol) and untrusted.label.name in _DESCRIPTORS:
            found = _revive_descriptor(session, untrusted)
            return session.answers.lodge(found, session.abort) if isinstance(found, Promise) else found
        return Record(revive(session, untrusted.label), tuple(revive(session, item) for item in untrusted.fields))
    if kind is dict:
        return {revive(session, key): revive(session, item) for key, item in untrusted.items()}
    return frozenset(revive(session, item) for item in untrusted)


def revive_target(session: "Session", untrusted: object) -> Ref:
    ref: Ref = _revive_descriptor(session, _one_of(untrusted, EXPORT, ANSWER))
    return ref


def revive_resolver(session: "Session", untrusted: object) -> Far:
    """Revive the resolver of a call.

    Even a promise is left for the peer to follow, since here it could lead to a queue in which results pile up.
    """
    return session.imports.add(_position_in(_one_of(untrusted, OBJECT, PROMISE)))


def _one_of(untrusted: object, *labels: Symbol) -> Record:
    if not isinstance(untrusted, Record) or untrusted.label not in labels:
        raise ProtocolError(f"expected {' or '.join(label.name for label in labels)}")
    return untrusted


def _position_in(descriptor: Record) -> int:
    if len(descriptor.fields) != 1:
        raise ProtocolError(f"{descriptor.label.name} takes one position")
    return position(descriptor.fields[0])


def _revive_descriptor(session: "Session", found: Record) -> Any:
    name = found.label.name
    if name == "desc:sig-envelope":
        return _revive_certificate(session, read_envelope(found))
    at = _position_in(found)
    if name == EXPORT.name:
        return session.exports.get(at)
    if name == ANSWER.name:
        return session.answers.get(at)
    far = session.imports.add(at)
    if name == OBJECT.name:
        return far
    if (promise := far.promise()) is None:
        far.promise = weakref.ref(promise := Promise(session.vat))
        session.follow(far, promise)
    return promise


def _revive_certificate(session: "Session", certificate: Give | Receive) -> object:
    if isinstance(certificate, Receive):
        return certificate
    if session.handoffs is None:
        return session.vat.broken(denial("this link takes no handoffs"))
    return session.handoffs.receive(certificate, session)
