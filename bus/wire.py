"""The bus's wire: calls and replies in msgpack over ZeroMQ, the same in both directions.

Prime binds one ROUTER for each soul, where only that soul can see it. The socket says who is calling;
the ZeroMQ identity, which a client picks for itself, says nothing.

    call:  [n, "operation", body]       reply:  [n, true, result]  or  [n, false, [kind, message]]
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

import msgpack
import zmq
import zmq.asyncio

from bus import unix
from identities.errors import Busy, ZooError, error_of
from identities.text import visible

MAX_FRAME = 2 << 20
MAX_PENDING = 128
MAX_REFUSAL = 10_000
Handler = Callable[[Any], Awaitable[object]]

log = logging.getLogger(__name__)


class Wire:
    def __init__(self, socket: zmq.asyncio.Socket, handlers: Mapping[str, Handler]) -> None:
        self._socket = socket
        self._handlers = handlers
        self._route: list[bytes] = []  # A ROUTER calls whoever spoke last.
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._room = asyncio.Semaphore(MAX_PENDING)

    @classmethod
    def bind(cls, path: Path, handlers: Mapping[str, Handler]) -> "Wire":
        socket = _socket(zmq.ROUTER)
        socket.setsockopt(zmq.ROUTER_MANDATORY, 1)
        socket.setsockopt(zmq.USE_FD, unix.listen(path).detach())
        socket.bind(f"ipc://{path.name}")  # Only a label: ZeroMQ takes the descriptor as it is.
        return cls(socket, handlers)

    @classmethod
    def connect(cls, path: str, handlers: Mapping[str, Handler]) -> "Wire":
        socket = _socket(zmq.DEALER)
        socket.connect(f"ipc://{path}")
        return cls(socket, handlers)

    async def call(self, operation: str, body: object = None) -> Any:
        number = next(self._numbers)
        reply = self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            await self._send(self._route, _pack([number, operation, body]))
            return await reply
        finally:
            del self._calls[number]

    async def serve(self) -> None:
        """Read until cancelled. With too many calls open it stops reading, which pushes back on the peer."""
        try:
            async with asyncio.TaskGroup() as calls:
                for count in itertools.count(1):
                    *route, untrusted_frame = await self._socket.recv_multipart()
                    match _unpack(untrusted_frame):
                        case [int(number), bool(ok), result]:
                            self._settle(number, ok, result)
                        case [int(number), str(operation), body]:
                            self._route = route[:1]
                            await self._room.acquire()
                            calls.create_task(self._answer(self._route, number, operation, body))
                    if count % 16 == 0:
                        await asyncio.sleep(0)  # A socket that is never empty never yields by itself.
        finally:
            self._socket.close()

    def _settle(self, number: int, ok: bool, result: Any) -> None:
        reply = self._calls.get(number)
        if reply is None or reply.done():
            return
        match ok, result:
            case True, _:
                reply.set_result(result)
            case _, [kind, str(message)]:
                reply.set_exception(error_of(kind, message))
            case _:
                reply.set_exception(ZooError("the peer's refusal was malformed"))

    async def _answer(self, route: list[bytes], number: int, operation: str, body: object) -> None:
        try:
            await self._send(route, await self._reply(number, operation, body))
        except ZooError as error:
            log.debug("a reply was dropped: %s", error)
        finally:
            self._room.release()

    async def _reply(self, number: int, operation: str, body: object) -> bytes:
        """A result that cannot be sent becomes a refusal, or its caller would wait for ever."""
        try:
            if operation not in self._handlers:
                raise ZooError(f"the bus has no operation {operation[:40]!r}")
            return _pack([number, True, await self._handlers[operation](body)])
        except ZooError as error:
            return _pack([number, False, [error.kind, visible(str(error)[:MAX_REFUSAL])]])
        except Exception:
            log.exception("the bus operation %s failed", operation)
            return _pack([number, False, [ZooError.kind, f"{operation} failed; see `zoo logs`"]])

    async def _send(self, route: list[bytes], frame: bytes) -> None:
        try:
            await self._socket.send_multipart([*route, frame], zmq.NOBLOCK)
        except zmq.ZMQError as error:  # Without these flags ZeroMQ would drop the frame in silence.
            raise Busy(f"the bus peer is gone or is not reading: {error}") from None


def _socket(kind: int) -> zmq.asyncio.Socket:
    socket = zmq.asyncio.Context.instance().socket(kind)
    socket.setsockopt(zmq.MAXMSGSIZE, MAX_FRAME)
    socket.setsockopt(zmq.RCVHWM, 32)
    socket.setsockopt(zmq.SNDHWM, 4 * MAX_PENDING)
    socket.setsockopt(zmq.LINGER, 0)
    return socket


def _pack(message: list[object]) -> bytes:
    frame: bytes = msgpack.packb(message)
    if len(frame) > MAX_FRAME:
        raise ZooError(f"a bus message may have {MAX_FRAME:,} bytes")
    return frame


def _unpack(untrusted_frame: bytes) -> object:
    try:
        return msgpack.unpackb(untrusted_frame)
    except (ValueError, TypeError):
        return None
