"""Uvicorn, as a guest on an event loop whose signals and logging are not its own."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from prime.dashboard.app import make_app
from prime.dashboard.source import Source

MOST_CONNECTIONS = 200


class Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        """Until it is cancelled. The inherited loop wakes ten times a second."""
        try:
            await asyncio.Event().wait()
        finally:
            for server in self.servers:
                server.close()
            for connection in list(self.server_state.connections):
                connection.shutdown()


async def serve(source: Source, listener: socket.socket) -> None:
    config = uvicorn.Config(
        make_app(source),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,  # The first address holds the token.
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MOST_CONNECTIONS,
    )
    await Guest(config).serve([listener])
