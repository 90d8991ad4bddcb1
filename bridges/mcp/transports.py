"""Reaches a server as a program in a sandbox of its own, or by streamable HTTP."""

import asyncio
from collections.abc import AsyncIterator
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

from bridges.host.pipes import last_words
from bridges.host.sandboxes import Program, Sandboxes
from zoolib.errors import ZooError

MAX_RESPONSE_BYTES = 8 << 20
Streams = tuple[MemoryObjectReceiveStream[Any], MemoryObjectSendStream[SessionMessage]]
tls = cache(httpx.create_ssl_context)


@asynccontextmanager
async def over_stdio(sandboxes: Sandboxes, program: Program) -> AsyncIterator[Streams]:
    to_session, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_session = anyio.create_memory_object_stream[SessionMessage]()
    with to_session, incoming, outgoing, from_session:
        async with sandboxes.start(program) as process, anyio.create_task_group() as tasks:
            tasks.start_soon(_read, process, to_session)
            tasks.start_soon(_write, process, from_session)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


async def _read(process: asyncio.subprocess.Process, to_session: MemoryObjectSendStream[SessionMessage]) -> None:
    assert process.stdout and process.stderr
    complaint = asyncio.ensure_future(last_words(process.stderr))
    try:
        while line := await process.stdout.readline():
            with suppress(ValidationError):  # Many servers print a banner.
                message = JSONRPCMessage.model_validate_json(line)
                if not isinstance(message.root, JSONRPCNotification):
                    await to_session.send(SessionMessage(message))
            await asyncio.sleep(0)
        raise ZooError(f"it ended with status {await process.wait()}: {await complaint or 'it said nothing'}")
    except ValueError:
        raise ZooError(f"it sent a message of more than {MAX_RESPONSE_BYTES:,} bytes") from None
    finally:
        complaint.cancel()


async def _write(process: asyncio.subprocess.Process, from_session: MemoryObjectReceiveStream[SessionMessage]) -> None:
    assert process.stdin
    async for each in from_session:
        process.stdin.write(each.message.model_dump_json(by_alias=True, exclude_none=True).encode() + b"\n")
        with suppress(ConnectionError):  # The reader says why it ended.
            await process.stdin.drain()


@asynccontextmanager
async def over_http(url: str, auth: httpx.Auth | None) -> AsyncIterator[Streams]:
    async with http_client(auth) as client, streamable_http_client(url, http_client=client) as (incoming, outgoing, _):
        yield incoming, outgoing


def http_client(auth: httpx.Auth | None = None) -> httpx.AsyncClient:
    """Make a client that follows no redirect, and reads no response past a limit."""
    return httpx.AsyncClient(
        auth=auth,
        verify=tls(),
        headers={"Accept-Encoding": "identity"},
        timeout=httpx.Timeout(15, read=None),
        event_hooks={"response": [_bound]},
    )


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
