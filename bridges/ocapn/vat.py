"""Runs objects that take one message at a time, each in a turn that commits or rolls back as a whole."""

import asyncio
import inspect
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any

from bridges.ocapn.refs import Broken, Cancel, Promise, Ref, Severance, denial, failure, reason_of
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.turns import Cell, on_commit, on_rollback, transact

__all__ = ["Broken", "Cell", "Object", "Promise", "Ref", "Vat", "denial", "failure", "methods"]

Behaviour = Callable[..., object]
TURNS_AT_A_TIME = 1000  # Then the event loop has its turn, even if objects talk to each other for ever.

log = logging.getLogger(__name__)


class Object(Ref):
    """A behaviour in this vat. If it returns an awaitable, that runs after the turn and settles the answer."""

    def __init__(self, vat: "Vat", behaviour: Behaviour) -> None:
        self.vat = vat
        self._behaviour = behaviour

    def call(self, *args: object) -> Any:
        """Run it now, as part of the caller's turn: Goblins' `$`."""
        return transact(self._behaviour, *args)

    def deliver(self, args: tuple[Any, ...], answer: Promise | None) -> None:
        self.vat.later(self.vat.turn, self._behaviour, args, answer)


def _call_soon(run: Callable[[], object]) -> None:
    asyncio.get_running_loop().call_soon(run)


class Vat:
    """Runs the turns of its objects, in one thread. `schedule` is asked to call its argument when turns are waiting."""

    def __init__(self, schedule: Callable[[Callable[[], object]], object] = _call_soon) -> None:
        self.severance = Severance(self)
        self._schedule = schedule
        self._scheduled = False
        self._queue: deque[tuple[Behaviour, tuple[Any, ...]]] = deque()
        self._tasks: set[asyncio.Future[Any]] = set()

    def spawn(self, behaviour: Behaviour) -> Object:
        return Object(self, behaviour)

    def construct(self, constructor: Callable[..., Behaviour], *args: object) -> Object:
        """Spawn an object whose first behaviour is `constructor(become, *args)`. `become(next)` replaces it."""
        current: Cell[Behaviour] = Cell(methods({}))
        current.set(constructor(current.set, *args))
        return self.spawn(lambda *message: current.get()(*message))  # noqa: PLW0108 - It changes.

    def broken(self, reason: object) -> Promise:
        promise = Promise(self)
        promise.settle(False, reason)
        return promise

    def adopt(self, work: Awaitable[object]) -> Promise:
        """Run I/O outside the vat once this turn commits, and bring its outcome back as a promise."""
        promise = Promise(self)
        if inspect.iscoroutine(work):
            on_rollback(work.close)
        on_commit(self._start, work, promise)
        return promise

    def on_sever(self, callback: Callable[[str], object]) -> Cancel:
        """Call back once the link is lost, in a vat that serves a single peer by `Link.over`."""
        return self.severance.watch(callback)

    def later(self, step: Behaviour, *args: object) -> None:
        """Queue a step at once, whatever becomes of the current turn."""
        self._queue.append((step, args))
        self._wake()

    def turn(self, behaviour: Behaviour, args: tuple[Any, ...], answer: Promise | None) -> None:
        try:
            ok, result = True, transact(behaviour, *args)
        except Exception as error:  # noqa: BLE001 - The turn's boundary; `reason_of` reports it.
            ok, result = False, reason_of(error)
        if ok and hasattr(result, "__await__") and not isinstance(result, Ref):
            result = self.adopt(result)
        if answer:
            answer.settle(ok, result)

    def run(self) -> bool:
        """Take waiting turns, and say whether the vat is now quiet."""
        for _ in range(TURNS_AT_A_TIME):
            if not self._queue:
                return True
            step, args = self._queue.popleft()
            try:
                step(*args)
            except Exception:
                log.exception("a listener failed")
        return not self._queue

    def _wake(self) -> None:
        if not self._scheduled:
            self._schedule(self._run_scheduled)
            self._scheduled = True

    def _run_scheduled(self) -> None:
        quiet = self.run()
        self._scheduled = False
        if not quiet:
            self._wake()

    def _start(self, work: Awaitable[object], promise: Promise) -> None:
        def done(task: asyncio.Future[Any]) -> None:
            self._tasks.discard(task)
            if task.cancelled():
                promise.settle(False, failure("cancelled"))
            elif error := task.exception():
                promise.settle(False, reason_of(error))
            else:
                promise.settle(True, task.result())

        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(done)


def methods(table: Mapping[str, Behaviour]) -> Behaviour:
    """Make a behaviour that takes a method symbol first. Only what the table names can be called."""

    @cache
    def signature(name: str) -> inspect.Signature:
        return inspect.signature(table[name])

    def behaviour(name: object = None, *args: object) -> object:
        if not isinstance(name, Symbol) or name.name not in table:
            raise Broken(failure("no such method"))
        try:
            signature(name.name).bind(*args)
        except TypeError:
            raise Broken(failure(f"wrong number of arguments for {name.name}")) from None
        return table[name.name](*args)

    return behaviour
