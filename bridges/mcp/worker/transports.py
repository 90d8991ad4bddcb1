"""Reaches a server by a program's pipes, which Prime holds, or by streamable HTTP."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any

import anyio
import httpx
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCMessage, JSONRPCNotification
from pydantic import ValidationError

from bridges.mcp.calls import BLOCK_BYTES, READ, WRITE
from bridges.ocapn.vat import Ref
from zoolib.errors import ZooError

MAX_RESPONSE_BYTES = 8 << 20
Streams = tuple[MemoryObjectReceiveStream[Any], MemoryObjectSendStream[SessionMessage]]
tls = cache(httpx.create_ssl_context)


@asynccontextmanager
async def over_pipes(prime: Ref) -> AsyncIterator[Streams]:
    to_session, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_session = anyio.create_memory_object_stream[SessionMessage]()
    with to_session, incoming, outgoing, from_session:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_read, prime, to_session)
            tasks.start_soon(_write, prime, from_session)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


async def _read(prime: Ref, to_session: MemoryObjectSendStream[SessionMessage]) -> None:
    rest = b""
    while block := await READ.call(prime, None):
        *lines, rest = (rest + block).split(b"\n")
        if len(lines[0] if lines else rest) > MAX_RESPONSE_BYTES:
            raise ZooError(f"it sent a message of more than {MAX_RESPONSE_BYTES:,} bytes")
        for line in lines:
            with suppress(ValidationError):  # Many servers print a banner.
                message = JSONRPCMessage.model_validate_json(line)
                if not isinstance(message.root, JSONRPCNotification):
                    await to_session.send(SessionMessage(message))
    raise ZooError("it has closed its output")


async def _write(prime: Ref, from_session: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for each in from_session:
        line = each.message.model_dump_json(by_alias=True, exclude_none=True).encode() + b"\n"
        for start in range(0, len(line), BLOCK_BYTES):
            await WRITE.call(prime, line[start : start + BLOCK_BYTES])


@asynccontextmanager
async def over_http(url: str, client: httpx.AsyncClient) -> AsyncIterator[Streams]:
    async with client, streamable_http_client(url, http_client=client) as (incoming, outgoing, _):
        yield incoming, outgoing


def http_client(auth: httpx.Auth | None = None, tunnels: Mapping[str, int] | None = None) -> httpx.AsyncClient:
    """Make a client that follows no redirect, and reads no response past a limit."""
    return httpx.AsyncClient(
        auth=auth,
        verify=tls(),
        transport=_Tunnelled(tunnels) if tunnels else None,
        headers={"Accept-Encoding": "identity"},
        timeout=httpx.Timeout(20, read=None),  # Longer than Prime tries to connect, since it can say why that failed.
        event_hooks={"response": [_bound]},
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
    assert isinstance(response.stream, httpx.AsyncByteStream)
    response.stream = _Bounded(response.stream)


class _Bounded(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for block in self._stream:
            if (size := size + len(block)) > MAX_RESPONSE_BYTES:
                raise ZooError(f"it sent an answer of more than {MAX_RESPONSE_BYTES:,} bytes")
            yield block

    async def aclose(self) -> None:
        await self._stream.aclose()
