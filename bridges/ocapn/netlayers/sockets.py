"""Carries CapTP over Unix sockets, and over the test suite's unprotected TCP. A listener takes either framing."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import ClassVar, cast

from bridges.ocapn.framing import Framer, Framing
from bridges.ocapn.limits import Limits
from bridges.ocapn.locators import Peer
from bridges.ocapn.netlayers import HUNG_UP, LINGER_SECONDS, NOT_READING, Attend, Connection
from zoolib import unix


class SocketConnection(asyncio.Protocol):
    def __init__(
        self, framing: Framing | None, limits: Limits, on_open: Callable[[Connection], object] = lambda _: None
    ) -> None:
        self._framer, self._limits, self._on_open = Framer(framing, limits), limits, on_open
        self._waiter: asyncio.Future[None] | None = None
        self._gone: str | None = None
        self._closed = False

    @classmethod
    async def over(cls, connected: socket.socket, framing: Framing, limits: Limits) -> "SocketConnection":
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(lambda: cls(framing, limits), sock=connected))[1]

    async def receive(self) -> bytes:
        while not self._closed and (message := self._framer.take()) is None and not self._gone:
            self._transport.resume_reading()
            self._waiter = asyncio.get_running_loop().create_future()
            await self._waiter
        if self._closed or message is None:
            raise ConnectionError(self._gone or "closed")
        return message

    def send(self, message: bytes) -> None:
        if self._closed or self._transport.is_closing():
            return
        if self._transport.get_write_buffer_size() > self._limits.unsent_bytes:
            self._gone, self._closed = NOT_READING, True
            self._transport.abort()
        else:
            self._transport.write(self._framer.frame(message))

    def close(self) -> None:
        """Half-close and discard what follows: a reset could destroy our last message before the peer reads it."""
        if not self._closed:
            self._closed = True
            self._wake()
            with suppress(OSError):
                self._transport.write_eof()
            self._transport.resume_reading()
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self._transport.abort)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._on_open(self)

    def data_received(self, data: bytes) -> None:
        if not self._closed:
            self._framer.feed(data)
            if not self._wake():
                self._transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._gone = self._gone or HUNG_UP
        self._wake()

    def _wake(self) -> bool:
        if self._waiter is None or self._waiter.done():
            return False
        self._waiter.set_result(None)
        return True


@asynccontextmanager
async def _accepting(listener: socket.socket, attend: Attend, limits: Limits) -> AsyncIterator[None]:
    tasks: set[asyncio.Future[object]] = set()

    def start(connection: Connection) -> None:
        tasks.add(task := asyncio.ensure_future(attend(connection)))
        task.add_done_callback(tasks.discard)

    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: SocketConnection(None, limits, start), sock=listener)
    try:
        yield
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class UnixNetlayer:
    """The netlayer `unix`, with the hint `path`. The file's permissions say who may connect, and who may answer."""

    trusts_claims: ClassVar[bool] = False

    def __init__(self, path: Path | None = None, designator: str = "", framing: Framing = "bare") -> None:
        self._path, self._framing = path, framing
        self.location = Peer("unix", designator or secrets.token_hex(16), {"path": str(path)} if path else None)

    @asynccontextmanager
    async def listening(self, attend: Attend, limits: Limits) -> AsyncIterator[None]:
        if self._path is None:
            yield
            return
        try:
            async with _accepting(unix.listen(self._path), attend, limits):
                yield
        finally:
            self._path.unlink(missing_ok=True)

    async def dial(self, peer: Peer, limits: Limits) -> Connection:
        return await SocketConnection.over(unix.connect(Path(peer.hint("path")), timeout=0), self._framing, limits)


class TcpTestingNetlayer:
    """The netlayer `tcp-testing-only`, with the hints `host` and `port`.

    Nothing is authenticated, so it listens on loopback.
    """

    trusts_claims: ClassVar[bool] = True

    def __init__(self, port: int | None = None, framing: Framing = "bare") -> None:
        self._port, self._framing = port, framing
        self.location = Peer("tcp-testing-only", secrets.token_hex(16))

    @asynccontextmanager
    async def listening(self, attend: Attend, limits: Limits) -> AsyncIterator[None]:
        if self._port is None:
            yield
            return
        listener = socket.create_server(("127.0.0.1", self._port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted sockets inherit it.
        host, port = listener.getsockname()
        self.location = Peer(self.location.transport, self.location.designator, {"host": host, "port": str(port)})
        async with _accepting(listener, attend, limits):
            yield

    async def dial(self, peer: Peer, limits: Limits) -> Connection:
        if not 0 < (port := int(peer.hint("port"))) < 65536:
            raise ValueError("the port is out of range")
        loop = asyncio.get_running_loop()
        made = await loop.create_connection(lambda: SocketConnection(self._framing, limits), peer.hint("host"), port)
        return made[1]
