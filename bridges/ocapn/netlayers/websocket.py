"""The WebSocket netlayer of Goblins and Endo: transport `websocket`, hint `url`, one binary message for each.

The designator is the server's long-lived key, which signs the client's challenge. The client stays anonymous, and
only `wss://` keeps a third party from reading or relaying the messages.
"""

import asyncio
import base64
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, ClassVar

from websockets.asyncio import client, connection, server
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.http11 import Request, Response

from bridges.ocapn.handshake import PublicKey, SigningKey
from bridges.ocapn.limits import Limits, ProtocolError
from bridges.ocapn.locators import Peer
from bridges.ocapn.netlayers import HUNG_UP, LINGER_SECONDS, NOT_READING, Attend, Connection
from bridges.ocapn.netlayers.lobby import Lobby
from bridges.ocapn.syrup import Record, Symbol, decode, encode, record

TOO_BIG = 1009
Pages = Callable[[str], tuple[dict[str, str], bytes] | None]  # From a path to headers and a body.

# The library logs every visit and every bad request, with which a stranger could fill the disk. Keep our own faults.
log = logging.getLogger(__name__)
log.addFilter(lambda entry: entry.msg == "connection handler failed")


class WebSocketConnection:
    def __init__(self, websocket: connection.Connection, limits: Limits) -> None:
        self._websocket, self._limits = websocket, limits
        self._outbox: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._unsent = 0
        self._closed: str | None = None
        self.writer = asyncio.ensure_future(self._write())

    async def receive(self) -> bytes:
        message = bytearray()  # The library's `recv` keeps each fragment, and empty ones count towards no limit.
        try:
            async for fragment in self._websocket.recv_streaming():
                if isinstance(fragment, str):
                    raise ProtocolError("a message must be binary")
                message += fragment
        except ConnectionClosed as closed:
            if closed.sent and closed.sent.code == TOO_BIG and not closed.rcvd_then_sent:
                raise ProtocolError(f"a message may have {self._limits.message_bytes:,} bytes") from None
            raise ConnectionError(self._closed or HUNG_UP) from None
        return bytes(message)

    def lift_ration(self) -> None:
        if isinstance(self._websocket, _Visitor):
            self._websocket.lift_ration()

    def send(self, message: bytes) -> None:
        if self._closed:
            return
        if self._unsent > self._limits.unsent_bytes:
            self._closed = NOT_READING
            self._outbox.put_nowait(None)
            self._websocket.transport.abort()
        else:
            self._unsent += len(message)
            self._outbox.put_nowait(message)

    def close(self) -> None:
        if not self._closed:
            self._closed = "closed"
            self._outbox.put_nowait(None)
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self._websocket.transport.abort)

    async def _write(self) -> None:
        with suppress(ConnectionClosed):
            while (message := await self._outbox.get()) is not None:
                await self._websocket.send(message)
                self._unsent -= len(message)
            await self._websocket.close()


class _Visitor(server.ServerConnection):
    """Bounds what lies below messages: HTTP handshakes, pages, fragments and pings."""

    def __init__(self, *args: Any, limits: Limits, lobby: Lobby["_Visitor"], **options: Any) -> None:
        super().__init__(*args, **options)
        self._limits, self._lobby = limits, lobby
        self._ration: int | None = limits.stranger_bytes
        self._withheld = b""  # A holder may have sent much behind its fetch, so the excess waits.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if ousted := self._lobby.enter(self, (self.remote_address or [""])[0]):
            ousted.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._lobby.leave(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._ration is not None:
            data, self._withheld = data[: self._ration], self._withheld + data[self._ration :]
            self._ration -= len(data)
        if data:
            super().data_received(data)
        if self._withheld:
            self.transport.pause_reading()
        if self.transport.get_write_buffer_size() > self._limits.unsent_bytes + self._limits.message_bytes:
            self.transport.abort()  # The library answers each ping, whether or not the answers are read.

    def lift_ration(self) -> None:
        self._lobby.leave(self)
        withheld, self._withheld, self._ration = self._withheld, b"", None
        if withheld and not self.transport.is_closing():
            if not self.recv_messages.paused:
                self.transport.resume_reading()
            self.data_received(withheld)


class _Dial(client.connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # The authority to dial one place is none to dial the next.


class WebSocketNetlayer:
    """Listens on `address`, and dials WebSocket URLs.

    `url` is what others should dial, if that is not `address` itself: a proxy that adds TLS, for example. `pages`
    answers plain HTTP requests on the same port, so that a vat in a browser can be loaded from it.
    """

    trusts_claims: ClassVar[bool] = False

    def __init__(
        self,
        address: tuple[str, int] | None = None,
        key: SigningKey | None = None,
        url: str = "",
        pages: Pages = lambda path: None,
    ) -> None:
        self._address, self._key, self._url, self._pages = address, key or SigningKey(), url, pages
        self.location = self._location(address[1] if address else 0)

    @asynccontextmanager
    async def listening(self, attend: Attend, limits: Limits) -> AsyncIterator[None]:
        if self._address is None:
            yield
            return
        lobby = Lobby[_Visitor](limits.strangers)

        async def handle(websocket: server.ServerConnection) -> None:
            carried = WebSocketConnection(websocket, limits)
            try:
                with suppress(OSError, ProtocolError):
                    self._prove(carried, await asyncio.wait_for(carried.receive(), limits.hello_seconds))
                    await attend(carried)
            finally:
                carried.close()
                await carried.writer

        async def screen(websocket: server.ServerConnection, request: Request) -> Response | None:
            if "Upgrade" not in request.headers:
                return await self._page(websocket, request.path)
            holders = sum(visitor not in lobby for visitor in websocket.server.connections)
            return websocket.respond(503, "too many sessions\n") if holders >= limits.sessions else None

        family = socket.AF_INET6 if ":" in self._address[0] else socket.AF_INET
        listener = socket.create_server(self._address, family=family)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.location = self._location(listener.getsockname()[1])
        options: dict[str, Any] = _options(limits) | {"process_request": screen, "server_header": None}
        options["create_connection"] = partial(_Visitor, limits=limits, lobby=lobby)
        async with server.serve(handle, sock=listener, **options):
            yield

    async def dial(self, peer: Peer, limits: Limits) -> Connection:
        key = PublicKey(base64.b32decode(peer.designator.upper() + "=" * (-len(peer.designator) % 8)))
        try:
            carried = WebSocketConnection(await _Dial(peer.hint("url"), proxy=None, **_options(limits)), limits)
        except WebSocketException as error:
            raise ConnectionError(str(error)) from None
        try:
            await _challenge(carried, key)
        except BaseException:
            carried.close()
            raise
        return carried

    async def _page(self, websocket: server.ServerConnection, untrusted_path: str) -> Response:
        if (found := await asyncio.to_thread(self._pages, untrusted_path)) is None:
            return websocket.respond(404, "This is an OCapN WebSocket, and has no such page.\n")
        headers, body = found
        return Response(200, "OK", Headers(headers | {"Content-Length": str(len(body)), "Connection": "close"}), body)

    def _location(self, port: int) -> Peer:
        designator = base64.b32encode(self._key.public.raw).decode().rstrip("=").lower()
        if self._address is None:
            return Peer("websocket", designator)
        host = f"[{self._address[0]}]" if ":" in self._address[0] else self._address[0]
        return Peer("websocket", designator, {"url": self._url or f"ws://{host}:{port}"})

    def _prove(self, carried: Connection, untrusted: bytes) -> None:
        match challenge := decode(untrusted):
            case Record(Symbol("init:peer-auth"), (bytes(nonce),)) if len(nonce) <= 256:
                carried.send(encode(self._key.envelope(challenge)))
            case _:
                raise ProtocolError("expected init:peer-auth")  # The key must sign nothing else.


async def _challenge(carried: Connection, key: PublicKey) -> None:
    carried.send(encode(challenge := record("init:peer-auth", secrets.token_bytes(32))))
    with suppress(ProtocolError):
        match decode(await carried.receive()):
            case Record(Symbol("desc:sig-envelope"), (_, signature)) if key.verifies(challenge, signature):
                return
    raise ConnectionError("the server does not hold the key that its designator names")


def _options(limits: Limits) -> dict[str, Any]:
    """Return the options of a connection. Pings are off: Goblins gives up after three frames with no message."""
    sizes = {"max_size": limits.message_bytes, "max_queue": 2, "compression": None, "logger": log}
    return sizes | {"ping_interval": None, "open_timeout": limits.hello_seconds, "close_timeout": LINGER_SECONDS}
