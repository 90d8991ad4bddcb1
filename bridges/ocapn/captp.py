"""Two-party CapTP with no I/O: messages come in through `receive` and leave through `write`."""

import weakref
from collections.abc import Callable
from typing import Any

from bridges.ocapn.handshake import hello, is_valid_hello
from bridges.ocapn.syrup import Record, Symbol, SyrupError, decode, encode, record
from bridges.ocapn.vat import Broken, Promise, Ref, Vat, failure, methods

MAX_TABLE = 10_000
MAX_PENDING_CALLS = 256


class ProtocolError(Exception):
    """The peer broke the protocol or passed a limit."""


class Far(Ref):
    """An object of the peer's."""

    def __init__(self, session: "Session", position: int) -> None:
        super().__init__(session.vat)
        self.session, self.position = session, position

    def on_sever(self, callback: Callable[[str], object]) -> Callable[[], object]:
        return self.session.on_sever(callback)

    def deliver(self, args: tuple[Any, ...], answer: Promise | None) -> None:
        self.session.call(self, args, answer)


class Session:
    def __init__(
        self,
        vat: Vat,
        location: Record,
        locate: Callable[[bytes], Ref | None],
        write: Callable[[bytes], None],
    ) -> None:
        self.vat = vat
        self.ended: str | None = None
        self._write = write
        self._greeted = False
        self._locate = locate
        self._exports: dict[int, Ref] = {0: vat.spawn(methods({"fetch": self._fetch}))}
        self._positions: dict[Ref, int] = {}
        self._export_counts: dict[int, int] = {}
        self._next_export = 1
        self._imports: weakref.WeakValueDictionary[int, Far] = weakref.WeakValueDictionary()
        self._import_counts: dict[int, int] = {}
        self._released: list[int] = []  # Finalizers append to this from any thread.
        self._answers: dict[int, Promise] = {}
        self._awaited: set[Promise] = set()
        self._pending = 0
        self._watchers: dict[object, Callable[[str], object]] = {}
        self._bootstrap = Far(self, 0)
        self._send(hello(location))

    def fetch(self, swiss: bytes) -> Promise:
        return self._bootstrap.send(Symbol("fetch"), swiss)

    def call(self, target: Far, args: tuple[Any, ...], answer: Promise | None) -> None:
        resolver = self._resolver_for(answer) if answer else False
        try:
            self._send(record("op:deliver", target, args, False, resolver))
        except (TypeError, ValueError) as error:
            if answer:
                answer.settle(False, failure(str(error)))

    def receive(self, untrusted: bytes) -> None:
        if self.ended is None:
            try:
                self._handle(decode(untrusted, self._revive))
            except (SyrupError, ProtocolError) as error:
                self.abort(str(error))

    def abort(self, reason: str) -> None:
        self._send(record("op:abort", reason))
        self.end(reason)

    def on_sever(self, callback: Callable[[str], object]) -> Callable[[], object]:
        self._watchers[token := object()] = callback
        if self.ended:
            self.end(self.ended)
        return lambda: self._watchers.pop(token, None)

    def end(self, reason: str) -> None:
        self.ended = self.ended or reason
        while self._watchers:
            self.vat.spawn(self._watchers.popitem()[1]).send_only(self.ended)
        for promise in self._awaited:
            promise.settle(False, failure(f"the connection ended: {self.ended}"))
        for table in (self._awaited, self._exports, self._positions, self._export_counts, self._answers):
            table.clear()

    def _handle(self, message: object) -> None:
        if not (isinstance(message, Record) and isinstance(message.label, Symbol)):
            raise ProtocolError("a message must be a record")
        match message.label.name, message.fields:
            case "op:abort", (reason,):
                self.end(str(reason)[:200])
            case "op:start-session", fields if not self._greeted and is_valid_hello(fields):
                self._greeted = True
            case _ if not self._greeted:
                raise ProtocolError("expected a valid hello of version 1.0")
            case "op:deliver", (Ref() as to, list(args), position, Far() | False as resolver):
                self._deliver(to, args, position, resolver)
            case "op:deliver-only", (Ref() as to, list(args)):
                self._deliver(to, args, False, False)
            case "op:listen", (Ref() as to, Far() as listener, *_):
                self._answer(listener).settle(True, to)
            case "op:gc-exports", (list(positions), list(deltas)):
                for position, delta in zip(positions, deltas, strict=False):
                    self._release_export(_position(position), _position(delta))
            case "op:gc-answers", (list(positions),):
                for position in positions:
                    self._answers.pop(_position(position), None)
            case name, _:
                raise ProtocolError(f"unknown or malformed operation {name[:40]}")

    def _deliver(self, to: Ref, args: list[Any], position: object, resolver: Far | bool) -> None:
        answer = self._answer(resolver)
        if position is not False:
            _check_room(self._answers)
            self._answers[_position(position)] = answer
        self.vat.later(lambda: to.deliver(tuple(args), answer))

    def _answer(self, resolver: Far | bool) -> Promise:
        """A promise that counts against the peer until it settles, and is then reported to `resolver`."""
        if self._pending >= MAX_PENDING_CALLS:
            raise ProtocolError(f"more than {MAX_PENDING_CALLS} calls are pending")

        def report(ok: bool, value: object) -> None:
            self._pending -= 1
            if isinstance(resolver, Far):
                self.call(resolver, (Symbol("fulfill" if ok else "break"), value), None)

        self._pending += 1
        answer = Promise(self.vat)
        answer.listen(report)
        return answer

    def _resolver_for(self, answer: Promise) -> Ref:
        self._awaited.add(answer)
        answer.listen(lambda *_: self._awaited.discard(answer))
        if self.ended:
            self.end(self.ended)
        return answer.resolver()

    def _fetch(self, swiss: object) -> Ref:
        found = self._locate(swiss) if isinstance(swiss, bytes) else None
        if found is None:
            raise Broken(failure("no such object"))
        return found

    def _send(self, message: Record) -> None:
        if self.ended is None:
            self._write(encode(message, self._describe))
            self._report_released()

    def _describe(self, value: object) -> Record:
        if isinstance(value, Far) and value.session is self:
            return record("desc:export", value.position)
        if not isinstance(value, Ref):
            raise TypeError(f"CapTP cannot carry {type(value).__name__}")
        if value not in self._positions:
            self._exports[self._next_export] = value
            self._positions[value] = self._next_export
            self._next_export += 1
        position = self._positions[value]
        self._export_counts[position] = self._export_counts.get(position, 0) + 1
        return record("desc:import-promise" if isinstance(value, Promise) else "desc:import-object", position)

    def _revive(self, found: Record) -> object:
        match found:
            case Record(Symbol("desc:export" | "desc:answer" as name), (position,)):
                known = (self._exports if name == "desc:export" else self._answers).get(_position(position))
                if known is None:
                    raise ProtocolError(f"{name} {position} does not exist")
                return known
            case Record(Symbol("desc:import-object"), (position,)):
                return self._import(_position(position))
            case Record(Symbol("desc:import-promise"), (position,)):
                promise, far = Promise(self.vat), self._import(_position(position))
                self._send(record("op:listen", far, self._resolver_for(promise), False))
                return promise
        return found

    def _import(self, position: int) -> Far:
        far = self._imports.get(position)
        if far is None:
            _check_room(self._import_counts)
            far = self._imports[position] = Far(self, position)
            weakref.finalize(far, self._released.append, position)
        self._import_counts[position] = self._import_counts.get(position, 0) + 1
        return far

    def _report_released(self) -> None:
        if len(self._released) >= 32:
            dropped = {self._released.pop() for _ in range(len(self._released))}
            positions = [at for at in dropped if at not in self._imports and at in self._import_counts]
            self._send(record("op:gc-exports", positions, [self._import_counts.pop(at) for at in positions]))

    def _release_export(self, position: int, delta: int) -> None:
        if position in self._export_counts:
            self._export_counts[position] -= delta
            if self._export_counts[position] <= 0:
                del self._export_counts[position], self._positions[self._exports.pop(position)]


def _position(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ProtocolError("a position must be a whole number")
    return value


def _check_room(table: dict[int, Any]) -> None:
    if len(table) >= MAX_TABLE:
        raise ProtocolError(f"a table has passed {MAX_TABLE} entries")
