"""A vat: objects and promises that take one message at a time, in the order sent."""

import asyncio
import inspect
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Generator
from typing import Any

from bridges.ocapn.syrup import Symbol

log = logging.getLogger(__name__)


class Broken(Exception):
    """Breaks the caller's promise. The reason is plain data, and crosses the wire unchanged."""

    def __init__(self, reason: object) -> None:
        super().__init__(reason)
        self.reason = reason


class Ref:
    """Something that takes messages. Holding it is the authority to send them."""

    def __init__(self, vat: "Vat") -> None:
        self.vat = vat

    def send(self, *args: object) -> "Promise":
        answer = Promise(self.vat)
        self.vat.later(lambda: self.deliver(args, answer))
        return answer

    def send_only(self, *args: object) -> None:
        self.vat.later(lambda: self.deliver(args, None))

    def on_sever(self, callback: Callable[[str], object]) -> Callable[[], object]:
        """Call back, with the reason, once the link to this object is lost. Returns a function that cancels."""
        return lambda: None

    def deliver(self, args: tuple[Any, ...], answer: "Promise | None") -> None:
        raise NotImplementedError


class Object(Ref):
    """A behaviour in this vat. If it returns an awaitable, that runs outside the turn and settles the answer."""

    def __init__(self, vat: "Vat", behaviour: Callable[..., object]) -> None:
        super().__init__(vat)
        self._behaviour = behaviour

    def deliver(self, args: tuple[Any, ...], answer: "Promise | None") -> None:
        answer = answer or Promise(self.vat)
        try:
            result = self._behaviour(*args)
        except Exception as error:  # noqa: BLE001 - The turn's boundary; `_reason` reports it.
            answer.settle(False, _reason(error))
            return
        if inspect.isawaitable(result) and not isinstance(result, Ref):
            result = self.vat.adopt(result)
        answer.settle(True, result)


class Promise(Ref):
    """The first settlement wins. Messages wait in order, then go to the value, or break with it."""

    def __init__(self, vat: "Vat") -> None:
        super().__init__(vat)
        self._decided = False
        self._outcome: tuple[bool, Any] | None = None
        self._listeners: list[Callable[[bool, Any], None]] = []

    def settle(self, ok: bool, value: object) -> None:
        if self._decided:
            return
        self._decided = True
        if ok and isinstance(value, Promise):
            value.listen(self._finish)
        else:
            self._finish(ok, value)

    def _finish(self, ok: bool, value: object) -> None:
        self._outcome = ok, value
        listeners, self._listeners = self._listeners, []
        for listener in listeners:
            self.listen(listener)

    def listen(self, listener: Callable[[bool, Any], None]) -> None:
        if (outcome := self._outcome) is None:
            self._listeners.append(listener)
        else:
            self.vat.later(lambda: listener(*outcome))

    def deliver(self, args: tuple[Any, ...], answer: "Promise | None") -> None:
        def forward(ok: bool, value: object) -> None:
            if ok and isinstance(value, Ref):
                value.deliver(args, answer)
            elif answer:
                answer.settle(False, failure("that value takes no messages") if ok else value)

        self.listen(forward)

    def resolver(self) -> Object:
        return self.vat.spawn(lambda verb, value: self.settle(verb == Symbol("fulfill"), value))

    def __await__(self) -> Generator[Any, None, Any]:
        future = asyncio.get_running_loop().create_future()
        self.listen(lambda *outcome: None if future.done() else future.set_result(outcome))
        ok, value = yield from future.__await__()
        if not ok:
            raise Broken(value)
        return value


class Vat:
    def __init__(self) -> None:
        self._turns: deque[Callable[[], None]] = deque()
        self._tasks: set[asyncio.Future[Any]] = set()
        self._scheduled = False

    def spawn(self, behaviour: Callable[..., object]) -> Object:
        return Object(self, behaviour)

    def later(self, turn: Callable[[], None]) -> None:
        self._turns.append(turn)
        if not self._scheduled:
            self._scheduled = True
            asyncio.get_running_loop().call_soon(self._run)

    def adopt(self, work: Awaitable[object]) -> Promise:
        """Run I/O outside the vat, and bring its outcome back as a promise."""
        promise = Promise(self)

        def done(task: asyncio.Future[Any]) -> None:
            self._tasks.discard(task)
            if task.cancelled():
                promise.settle(False, failure("cancelled"))
            elif error := task.exception():
                promise.settle(False, _reason(error))
            else:
                promise.settle(True, task.result())

        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(done)
        return promise

    def _run(self) -> None:
        try:
            while self._turns:
                self._turns.popleft()()
        finally:
            self._scheduled = False


def methods(table: dict[str, Callable[..., object]]) -> Callable[..., object]:
    """A behaviour that takes a method symbol first. Only what the table names can be called."""

    def behaviour(name: object = None, *args: object) -> object:
        if not isinstance(name, Symbol) or name.name not in table:
            raise Broken(failure("no such method"))
        try:
            inspect.signature(table[name.name]).bind(*args)
        except TypeError:
            raise Broken(failure(f"wrong number of arguments for {name.name}")) from None
        return table[name.name](*args)

    return behaviour


def failure(why: str) -> list[object]:
    return [Symbol("failed"), why]


def _reason(error: BaseException) -> object:
    if isinstance(error, Broken):
        return error.reason
    log.error("an object failed", exc_info=error)
    return failure("internal error")  # A traceback is no peer's business.
