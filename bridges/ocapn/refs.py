"""Defines references and promises.

A message is routed the moment that its turn commits, and only the turn that handles it is queued. So messages
keep their order, whether they go to an object or to a promise of it.
"""

import asyncio
import logging
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from bridges.ocapn.syrup import Symbol
from bridges.ocapn.turns import on_commit

if TYPE_CHECKING:
    from bridges.ocapn.vat import Vat

Listener = Callable[[bool, Any], object]
Cancel = Callable[[], object]
FULFILL, BREAK = Symbol("fulfill"), Symbol("break")

log = logging.getLogger(__name__)


class Broken(Exception):
    """Breaks the caller's promise. The reason is plain data, and crosses the wire unchanged."""

    def __init__(self, reason: object) -> None:
        super().__init__(reason)
        self.reason = reason


def failure(why: str) -> list[object]:
    return [Symbol("failed"), why]


def denial(why: str) -> list[object]:
    return [Symbol("denied"), why]


def reason_of(error: BaseException) -> object:
    if isinstance(error, Broken):
        return error.reason
    log.error("an object failed", exc_info=error)
    return failure("internal error")  # A traceback is no peer's business.


class Ref:
    """Something that takes messages. Holding it is the authority to send them."""

    def __init__(self, vat: "Vat") -> None:
        self.vat = vat

    def send(self, *args: object) -> "Promise":
        answer = Promise(self.vat)
        on_commit(self.deliver, args, answer)
        return answer

    def send_only(self, *args: object) -> None:
        on_commit(self.deliver, args, None)

    def on_sever(self, callback: Callable[[str], object]) -> Cancel:
        """Call back, with the reason, once the link to this object is lost. A local object has none to lose."""
        return lambda: None

    def deliver(self, args: tuple[Any, ...], answer: "Promise | None") -> None:
        """Route a committed message. It runs no behaviour, and does not raise."""
        raise NotImplementedError


class Promise(Ref):
    """A value that is not yet known.

    The first settlement wins. Messages wait in order, then go to the value or break.
    """

    asker: Ref | None = None  # For the answer to a peer's call, an object of that peer's.

    def __init__(self, vat: "Vat") -> None:
        self.vat = vat
        self.pipeline: Ref | None = None  # The peer's side of this promise, which takes its messages meanwhile.
        self._outcome: tuple[bool, Any] | None = None
        self._followed: Promise | None = None
        self._listeners: list[Listener] = []
        self._messages: list[tuple[tuple[Any, ...], Promise | None]] = []

    def settle(self, ok: bool, value: object) -> None:
        """Fulfil or break. Fulfilled with another promise, it follows that one."""
        on_commit(self._settle, ok, value)

    def resolver(self) -> Ref:
        """Return the authority to settle, as an object that takes `'fulfill value` or `'break reason`."""

        def resolve(*message: object) -> None:
            if len(message) != 2 or message[0] not in (FULFILL, BREAK):
                raise Broken(failure("a resolver takes 'fulfill or 'break, and one value"))
            self.settle(message[0] == FULFILL, message[1])

        return self.vat.spawn(resolve)

    def on(
        self, fulfilled: Callable[[Any], object] | None = None, broken: Callable[[Any], object] | None = None
    ) -> "Promise":
        """Handle the outcome in a turn of its own. The result is the handler's, or this one's if it has none."""
        result = Promise(self.vat)

        def handle(ok: bool, value: object) -> None:
            if handler := fulfilled if ok else broken:
                self.vat.turn(handler, (value,), result)
            else:
                result.settle(ok, value)

        self.listen(handle)
        return result

    def listen(self, listener: Listener) -> None:
        """Call `listener` with `(ok, value)` on settlement.

        Unlike `on` it runs outside any turn, so it must not fail.
        """
        on_commit(self._listen, listener)

    def on_sever(self, callback: Callable[[str], object]) -> Cancel:
        watch = self.on(lambda value: value.on_sever(severance.sever) if isinstance(value, Ref) else lambda: None)
        stop_telling = (severance := Severance(self.vat)).watch(callback)
        return lambda: (stop_telling(), watch.on(lambda stop_watching: stop_watching()))

    def deliver(self, args: tuple[Any, ...], answer: "Promise | None") -> None:
        end = self._end()
        if end._outcome is None:
            if end.pipeline:
                end.pipeline.deliver(args, answer)
            else:
                end._messages.append((args, answer))
            return
        ok, value = end._outcome
        if ok and isinstance(value, Ref):
            value.deliver(args, answer)
        elif answer:  # Later, so that a long pipeline breaks link by link and not by recursion.
            self.vat.later(answer.settle, False, failure("that value takes no messages") if ok else value)

    def pipe(self, pipeline: Ref) -> None:
        """Send messages ahead to the peer that will settle this promise."""
        if self._messages:
            self.vat.later(self._pipe, pipeline)  # Each of them may have messages waiting in turn.
        else:
            self._pipe(pipeline)

    def _pipe(self, pipeline: Ref) -> None:
        if self._outcome is None and self._followed is None:
            self.pipeline = pipeline
            self._pass_messages()

    def _settle(self, ok: bool, value: object) -> None:
        if self._outcome is not None or self._followed is not None:
            return
        if not (ok and isinstance(value, Promise)):
            self._outcome = ok, value
        elif (end := value._end()) is self:
            self._outcome = False, failure("a promise was resolved with itself")
        else:
            self._followed = end
        self.pipeline = None
        self._pass_messages()
        listeners, self._listeners = self._listeners, []
        for listener in listeners:
            self._listen(listener)

    def _pass_messages(self) -> None:
        if self._messages:
            messages, self._messages = self._messages, []
            for args, answer in messages:
                self.deliver(args, answer)

    def _listen(self, listener: Listener) -> None:
        end = self._end()
        if end._outcome is None:
            end._listeners.append(listener)
        else:
            self.vat.later(listener, *end._outcome)

    def _end(self) -> "Promise":
        """Return the last of the promises that this one follows."""
        end = self
        while end._followed is not None:
            end = end._followed
        if end is not self:
            self._followed = end
        return end

    def __await__(self) -> Generator[Any, None, Any]:
        future = asyncio.get_running_loop().create_future()
        self.listen(lambda *outcome: None if future.done() else future.set_result(outcome))
        ok, value = yield from future.__await__()
        if not ok:
            raise Broken(value)
        return value


class Severance:
    """Tells its listeners of the loss of a link: each once, in a turn of its own."""

    def __init__(self, vat: "Vat") -> None:
        self.reason: str | None = None
        self._vat = vat
        self._watchers: dict[object, Callable[[str], object]] = {}

    def watch(self, callback: Callable[[str], object]) -> Cancel:
        on_commit(self._add, token := object(), callback)
        return lambda: on_commit(self._watchers.pop, token, None)

    def sever(self, reason: str) -> None:
        if self.reason is None:
            self.reason = reason
            for token in self._watchers:
                self._vat.later(self._tell, token)

    def _add(self, token: object, callback: Callable[[str], object]) -> None:
        self._watchers[token] = callback
        if self.reason is not None:
            self._vat.later(self._tell, token)

    def _tell(self, token: object) -> None:
        if callback := self._watchers.pop(token, None):
            self._vat.turn(callback, (self.reason,), None)
