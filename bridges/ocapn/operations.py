"""Carries out each operation of an open session. The older spellings are accepted, and never sent."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bridges.ocapn.descriptors import revive, revive_resolver, revive_target
from bridges.ocapn.limits import ProtocolError
from bridges.ocapn.refs import Broken, Promise, failure
from bridges.ocapn.syrup import Record, Symbol
from bridges.ocapn.tables import position, weigh

if TYPE_CHECKING:
    from bridges.ocapn.captp import Session


def perform(session: "Session", name: str, untrusted: tuple[Any, ...]) -> None:
    match name, untrusted:
        case "op:deliver", (to, list(args), at, resolver):
            _deliver(session, to, args, at, resolver)
        case "op:deliver-only", (to, list(args)):
            _deliver(session, to, args, False, False)
        case ("op:listen", (to, listener)) | ("op:listen", (to, listener, bool())) if listener is not False:
            target = revive_target(session, to)
            _answer(session, False, listener, 0).settle(True, target)
        case "op:get", (to, str(field), at):
            _select(session, to, at, _field, field)
        case "op:index", (to, index, at):
            _select(session, to, at, _item, position(index))
        case "op:untag", (to, str(tag), at):
            _select(session, to, at, _untagged, tag)
        case "op:gc-exports" | "op:gc-export", (list(positions), list(counts)) if len(positions) == len(counts):
            for at, count in zip(positions, counts, strict=True):
                session.exports.release(position(at), position(count))
        case "op:gc-export", (at, count):
            session.exports.release(position(at), position(count))
        case "op:gc-answers" | "op:gc-answer", (list(positions),):
            for at in positions:
                session.answers.release(position(at))
        case "op:gc-answer", (at,):
            session.answers.release(position(at))
        case _:
            raise ProtocolError(f"unknown or malformed operation {name[:40]!r}")


def _deliver(session: "Session", to: object, args: list[Any], at: object, resolver: object) -> None:
    target = revive_target(session, to)
    message = tuple(revive(session, args))
    target.deliver(message, _answer(session, at, resolver, weigh(args, session.limits)))


def _answer(session: "Session", untrusted_at: object, untrusted_resolver: object, weight: int) -> Promise:
    """Make the promise for a peer's call. It counts against the peer until it settles, even if no reply is wanted."""
    at = None if untrusted_at is False else position(untrusted_at)
    resolver = None if untrusted_resolver is False else revive_resolver(session, untrusted_resolver)

    def finish(ok: bool, value: object) -> None:
        try:
            session.answers.finish(answer, at, weight, value)
        except ProtocolError as error:
            session.abort(str(error))
        if resolver:
            session.report(resolver, ok, value)

    answer = Promise(session.vat)
    answer.asker = session.bootstrap
    session.answers.begin(answer, at, weight)
    answer.listen(finish)
    return answer


def _select(session: "Session", to: object, at: object, pick: Callable[[Any, Any], object], key: object) -> None:
    whole = Promise(session.vat)
    whole.settle(True, revive_target(session, to))
    answer = _answer(session, position(at), False, weigh(key, session.limits))
    answer.settle(True, whole.on(lambda value: pick(value, key)))


def _field(value: object, name: str) -> object:
    if not isinstance(value, dict) or name not in value:
        raise Broken(failure("no such field"))
    return value[name]


def _item(value: object, index: int) -> object:
    if not isinstance(value, (list, tuple)) or index >= len(value):
        raise Broken(failure("no such item"))
    return value[index]


def _untagged(value: object, tag: str) -> object:
    match value:
        case Record(Symbol("desc:tagged" | "user-record"), (label, content)) if label in (tag, Symbol(tag)):
            return content
    raise Broken(failure("no such tag"))
