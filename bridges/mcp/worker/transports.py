"""Reaches a server by a program's pipes, which Prime holds, by streamable HTTP, or by the older HTTP with SSE."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cache
from typing import Any

import anyio
import httpx
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from httpx_sse import ServerSentEvent, aconnect_sse
from mcp import McpError
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import ErrorData, JSONRPCMessage, JSONRPCNotification
from pydantic import BaseModel, ValidationError

from bridges.mcp.calls import BLOCK_BYTES, READ, WRITE
from bridges.mcp.worker.versions import mismatch
from bridges.ocapn.vat import Ref
from zoolib.errors import ZooError

MAX_RESPONSE_BYTES = 8 << 20
Streams = tuple[MemoryObjectReceiveStream[Any], MemoryObjectSendStream[SessionMessage]]
Transport = AbstractAsyncContextManager[Streams]
tls = cache(httpx.create_ssl_context)


def over_pipes(prime: Ref) -> Transport:
    async def write(message: bytes) -> None:
        line = message + b"\n"
        for start in range(0, len(line), BLOCK_BYTES):
            await WRITE.call(prime, line[start : start + BLOCK_BYTES])

    return _streams(_lines(prime), write)


async def _lines(prime: Ref) -> AsyncIterator[bytes]:
    rest = b""
    while block := await READ.call(prime, None):
        *lines, rest = (rest + block).split(b"\n")
        if len(lines[0] if lines else rest) > MAX_RESPONSE_BYTES:
            raise ZooError(f"it sent a message of more than {MAX_RESPONSE_BYTES:,} bytes")
        for line in lines:
            yield line


@asynccontextmanager
async def over_http(url: str, new_client: Callable[[], httpx.AsyncClient]) -> AsyncIterator[Streams]:
    async with new_client() as client, streamable_http_client(url, http_client=client) as (incoming, outgoing, _):
        yield incoming, outgoing


@asynccontextmanager
async def over_sse(url: str, new_client: Callable[[], httpx.AsyncClient]) -> AsyncIterator[Streams]:
    """Speak the transport of 2024-11-05. The SDK's own hides a refused POST, so its caller would wait in vain."""

    async def post(message: bytes) -> None:
        (await client.post(endpoint, content=message, headers={"Content-Type": "application/json"})).raise_for_status()

    async with new_client() as client, aconnect_sse(client, "GET", url) as source:
        source.response.raise_for_status()
        events = source.aiter_sse()
        endpoint = await _endpoint(httpx.URL(url), events)
        async with _streams((event.data async for event in events if event.event == "message"), post) as streams:
            yield streams


async def _endpoint(url: httpx.URL, events: AsyncIterator[ServerSentEvent]) -> httpx.URL:
    async for event in events:
        if event.event == "endpoint":
            endpoint = url.join(event.data)
            if (endpoint.scheme, endpoint.netloc) != (url.scheme, url.netloc):
                raise ZooError(f"it takes messages at {endpoint.netloc.decode()}, which is not the host of its URL")
            return endpoint
    raise ZooError("it has closed its output")


@asynccontextmanager
async def _streams(
    messages: AsyncIterator[bytes | str], send: Callable[[bytes], Awaitable[None]]
) -> AsyncIterator[Streams]:
    """Join a session to a way of receiving JSON and a way of sending it."""

    async def read() -> None:
        async for untrusted in messages:
            with suppress(ValidationError):  # Many servers print a banner.
                message = JSONRPCMessage.model_validate_json(untrusted)
                if not isinstance(message.root, JSONRPCNotification):
                    await to_session.send(SessionMessage(message))
        raise ZooError("it has closed its output")

    async def write() -> None:
        async for each in from_session:
            await send(each.message.model_dump_json(by_alias=True, exclude_none=True).encode())

    to_session, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_session = anyio.create_memory_object_stream[SessionMessage]()
    with to_session, incoming, outgoing, from_session:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


def http_client(auth: httpx.Auth | None = None, tunnels: Mapping[str, int] | None = None) -> httpx.AsyncClient:
    """Make a client that follows no redirect, and reads no response past a limit."""
    return httpx.AsyncClient(
        auth=auth,
        verify=tls(),
        transport=_Tunnelled(tunnels) if tunnels else None,
        headers={"Accept-Encoding": "identity"},
        timeout=httpx.Timeout(20, read=None),  # Longer than Prime tries to connect, since it can say why that failed.
        event_hooks={"response": [_bound, _check_version]},
    )


class _Tunnelled(httpx.AsyncHTTPTransport):
    """Sends each request to the port that leads to its host. The certificate must still be that host's."""

    def __init__(self, tunnels: Mapping[str, int]) -> None:
        super().__init__(verify=tls())
        self._ports = {httpx.URL(url).netloc: port for url, port in tunnels.items()}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url.copy_with(host="127.0.0.1", port=self._ports[request.url.netloc])
        extensions = {**request.extensions, "sni_hostname": request.url.raw_host.decode()}
        sent = httpx.Request(request.method, url, headers=request.headers, stream=request.stream, extensions=extensions)
        return await super().handle_async_request(sent)


async def _bound(response: httpx.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise ZooError("it compresses its answers, though it was asked not to")
    is_events = response.headers.get("content-type", "").startswith("text/event-stream")
    assert isinstance(response.stream, httpx.AsyncByteStream)
    response.stream = _Bounded(response.stream, is_lasting=response.request.method == "GET" and is_events)


class _Failure(BaseModel):
    error: ErrorData


async def _check_version(response: httpx.Response) -> None:
    """Read why `initialize` was refused, which the SDK would reduce to a status."""
    if response.status_code in (400, 404) and b'"method":"initialize"' in response.request.content:
        with suppress(ValidationError):
            if fault := mismatch(McpError(_Failure.model_validate_json(await response.aread()).error)):
                raise fault


class _Bounded(httpx.AsyncByteStream):
    """Bounds an answer. In a stream that lasts for the whole session, it bounds each event."""

    def __init__(self, stream: httpx.AsyncByteStream, *, is_lasting: bool) -> None:
        self._stream, self._is_lasting = stream, is_lasting

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for block in self._stream:
            if (size := size + len(block)) > MAX_RESPONSE_BYTES:
                raise ZooError(f"it sent an answer of more than {MAX_RESPONSE_BYTES:,} bytes")
            if self._is_lasting and (b"\n\n" in block or b"\n\r\n" in block):
                size = 0
            yield block

    async def aclose(self) -> None:
        await self._stream.aclose()
