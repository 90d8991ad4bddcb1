"""Uvicorn, as a guest on an event loop whose signals and logging are not its own."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

MOST_CONNECTIONS = 200


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        """Wait until cancelled, and then close the connections. The inherited loop would wake ten times a second."""
        try:
            await asyncio.Event().wait()
        finally:
            for server in self.servers:
                server.close()
            for connection in list(self.server_state.connections):
                connection.transport.abort()


async def serve_app(app: ASGIApp, listener: socket.socket) -> None:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        """Let a request end quietly with the process, or with its client. Uvicorn would log either as a fault."""
        with suppress(asyncio.CancelledError, ClientDisconnect):
            await app(scope, receive, send)

    config = uvicorn.Config(
        answer,
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,  # An address may hold a token.
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MOST_CONNECTIONS,
    )
    await _Guest(config).serve([listener])


async def read_body(request: Request, most_bytes: int) -> bytes | None:
    """Read a request's body. Give None as soon as it is longer than `most_bytes`."""
    body = bytearray()
    async for block in request.stream():
        body += block
        if len(body) > most_bytes:
            return None
    return bytes(body)
