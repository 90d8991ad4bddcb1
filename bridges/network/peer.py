"""One HTTP/1.1 connection, to a program or to a server.

It works on the bare socket, since a tunnel turns to TLS in mid-stream, and holds one block at a time.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

import h11

from zoolib.errors import ZooError
from zoolib.text import one_line

BLOCK_BYTES = 256 << 10
MAX_HEAD_BYTES = 64 << 10
MAX_JOINED = 64
SILENT_SECONDS = 300
_TLS_HANDSHAKE = b"\x16"


class Broken(ZooError):
    """A connection failed, or its other end broke the protocol."""

    def __init__(self, peer: "Peer", why: str) -> None:
        super().__init__(f"the connection to {peer.name} failed: {why}")
        self.peer = peer


class Peer:
    def __init__(self, connection: socket.socket, name: str, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.name, self.socket, self._loop = name, connection, asyncio.get_running_loop()
        self.http = h11.Connection(role, MAX_HEAD_BYTES)
        self._tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._has_ended = False

    @property
    def is_tls(self) -> bool:
        return self._tls is not None

    async def greet(self) -> bool:
        """Begin anew with what a client sends first, on its connection or in a tunnel. Say whether that is TLS."""
        with self._failing():
            first = self.http.trailing_data[0] or await self._receive_raw()
        self.http = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        if is_tls := first.startswith(_TLS_HANDSHAKE):
            self._incoming.write(first)
        else:
            self.http.receive_data(first)
        return is_tls

    async def start_tls(self, context: ssl.SSLContext, host: str | None = None) -> None:
        """Shake hands: with a `host`, as its client, which checks its certificate."""
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=host is None, server_hostname=host)
        with self._failing():
            while True:
                try:
                    self._tls.do_handshake()
                    return await self._send_raw(self._outgoing.read())
                except ssl.SSLWantReadError:
                    await self._pump()

    async def next_event(self) -> h11.Event | type[h11.PAUSED]:
        await asyncio.sleep(0)  # A fast sender must not have the loop to itself.
        with self._failing():
            while (event := self.http.next_event()) is h11.NEED_DATA:
                self.http.receive_data(await self._receive())
        assert isinstance(event, h11.Event) or event is h11.PAUSED
        return event

    async def body(self) -> AsyncIterator[bytes]:
        """Yield the body. Chunks that have come together make one block, since each block costs a turn of the loop."""
        while isinstance(event := await self.next_event(), h11.Data):
            chunks = [event.data]
            with self._failing():
                while len(chunks) < MAX_JOINED and isinstance(following := self.http.next_event(), h11.Data):
                    chunks.append(following.data)
            yield b"".join(chunks)
            if isinstance(following, h11.EndOfMessage):
                return

    async def send(self, *events: h11.Event) -> None:
        with self._failing():
            data = b"".join(self.http.send(event) or b"" for event in events)
            if self._tls and data:
                self._tls.write(data)
                data = self._outgoing.read()
            await self._send_raw(data)

    def start_next(self) -> bool:
        """Make ready for another request, and say whether the connection can take one."""
        if is_reusable := self.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self.http.start_next_cycle()
        return is_reusable

    def close(self) -> None:
        """Hang up. TLS is ended in good form only after a whole message, so that a cut one shows as cut."""
        if self._tls and self.http.our_state is not h11.SEND_BODY:
            with suppress(OSError):
                self._tls.unwrap()
            with suppress(OSError):
                self.socket.send(self._outgoing.read())
        self._loop.call_soon(self.socket.close)  # After the loop has let go of it, if a wait was just cancelled.

    async def _receive(self) -> bytes:
        if self._tls is None:
            return await self._receive_raw()
        pieces: list[bytes] = []
        while not (pieces or self._has_ended):
            try:
                while piece := self._tls.read(16 << 10):
                    pieces.append(piece)
                self._has_ended = True
            except (ssl.SSLZeroReturnError, ssl.SSLEOFError):  # HTTP's own framing tells whether that is too early.
                self._has_ended = True
            except ssl.SSLWantReadError:
                if not pieces:
                    await self._pump()
        return b"".join(pieces)

    async def _pump(self) -> None:
        await self._send_raw(self._outgoing.read())
        await asyncio.sleep(0)
        if data := await self._receive_raw():
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    async def _receive_raw(self) -> bytes:
        async with asyncio.timeout(SILENT_SECONDS):
            return await self._loop.sock_recv(self.socket, BLOCK_BYTES)

    async def _send_raw(self, data: bytes) -> None:
        if data:
            async with asyncio.timeout(SILENT_SECONDS):
                await self._loop.sock_sendall(self.socket, data)

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise Broken(self, f"it stood still for {SILENT_SECONDS} s") from None
        except h11.ProtocolError as error:  # The rest quotes what was sent, which could hold a secret.
            raise Broken(self, one_line(str(error).split("b'")[0].split('b"')[0].removesuffix("bytearray("))) from None
        except OSError as error:
            raise Broken(self, one_line(str(error))) from None
