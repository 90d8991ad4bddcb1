"""The bus's wire: calls and replies in msgpack over ZeroMQ, the same in both directions.

Prime binds one ROUTER for each soul, where only that soul can see it. The socket says who is calling;
the ZeroMQ identity, which a client picks for itself, says nothing.

    call:  [n, "operation", body]       reply:  [n, true, result]  or  [n, false, [kind, message]]

A caller that waits for each reply gives nil for `n`, and is never called.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sized
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgpack

from bus.zmtp import MAX_FRAME, Receive, Router, Send
from zoolib.errors import Busy, ZooError, error_of
from zoolib.fairness import give_way
from zoolib.text import visible

MAX_PENDING = 32
MAX_PENDING_BYTES = MAX_FRAME
MAX_VALUES = 300_000  # Parsed, each costs far more time and memory than its one byte.
Handler = Callable[[Any], Awaitable[object]]
S = TypeVar("S", bound=Sized)

log = logging.getLogger(__name__)


class End(Protocol):
    async def serve(self, receive: Receive) -> None: ...


class Wire:
    def __init__(self, end: End, handlers: Mapping[str, Handler], send: Send | None = None) -> None:
        self._end, self._handlers = end, handlers
        self._send = send  # A ROUTER calls whoever spoke last.
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._pending: dict[asyncio.Task[None], int] = {}  # The size of each call that is being answered.

    @classmethod
    def bind(cls, path: Path, handlers: Mapping[str, Handler]) -> "Wire":
        return cls(Router(path), handlers)

    async def call(self, operation: str, body: object = None) -> Any:
        if self._send is None:
            raise Busy("the bus peer has not connected yet")
        number = next(self._numbers)
        reply = self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            self._send(pack([number, operation, body]))
            return result_of(*await reply)
        finally:
            del self._calls[number]

    async def serve(self) -> None:
        """Read until cancelled."""
        async with asyncio.TaskGroup() as answers:
            await self._end.serve(partial(self._receive, answers))

    async def _receive(self, answers: asyncio.TaskGroup, untrusted_frame: bytes, back: Send) -> None:
        """Take one frame: a reply, or a call to answer.

        With too many calls open it reads no further, which pushes back on the peer.
        """
        while len(self._pending) >= MAX_PENDING or sum(self._pending.values()) > MAX_PENDING_BYTES:
            await asyncio.wait(self._pending, return_when=asyncio.FIRST_COMPLETED)
        began = time.thread_time()
        match _unpack(untrusted_frame):
            case [int(number), bool(ok), result]:
                if (reply := self._calls.get(number)) and not reply.done():
                    reply.set_result((ok, result))
            case [int() | None as number, str(operation), body]:
                self._send = self._send if number is None else back
                answer = answers.create_task(self._answer(back, number, operation, body))
                self._pending[answer] = len(untrusted_frame)
                answer.add_done_callback(self._pending.pop)
        await give_way(began)

    async def _answer(self, back: Send, number: int | None, operation: str, body: object) -> None:
        try:
            back(await self._reply(number, operation, body))
        except ZooError as error:
            log.debug("a reply was dropped: %s", error)

    async def _reply(self, number: int | None, operation: str, body: object) -> bytes:
        """Run an operation, and pack its reply.

        A result that cannot be sent becomes a refusal, or its caller would wait for ever.
        """
        try:
            if operation not in self._handlers:
                raise ZooError(f"the bus has no operation {operation[:40]!r}")
            return pack([number, True, await self._handlers[operation](body)])
        except ZooError as error:
            return pack([number, False, [error.kind, visible(str(error))]])
        except Exception:
            log.exception("the bus operation %s failed", operation)
            return pack([number, False, [ZooError.kind, f"{operation} failed; see `zoo logs`"]])


def result_of(ok: bool, untrusted_result: Any) -> Any:
    match ok, untrusted_result:
        case True, _:
            return untrusted_result
        case _, [kind, str(message)]:
            raise error_of(kind, message)
    raise ZooError("the peer's refusal was malformed")


def pack(message: list[object]) -> bytes:
    frame: bytes = msgpack.packb(message)
    if len(frame) > MAX_FRAME:
        raise ZooError(f"a bus message may have {MAX_FRAME:,} bytes")
    if _unpack(frame) is None:  # The peer would drop it in silence.
        raise ZooError(f"a bus message may have {MAX_VALUES:,} values, and only strings as keys")
    return frame


def _unpack(untrusted_frame: bytes) -> object:
    """Parse a frame. Give None for one that is malformed or too large."""
    values = 0

    def count(container: S) -> S:
        nonlocal values
        if (values := values + 1 + len(container)) > MAX_VALUES:
            raise ValueError
        return container

    hooks = {"list_hook": count, "object_hook": count} if len(untrusted_frame) > MAX_VALUES else {}
    try:
        return msgpack.unpackb(untrusted_frame, max_array_len=min(len(untrusted_frame), MAX_VALUES), **hooks)
    except (ValueError, TypeError):
        return None
