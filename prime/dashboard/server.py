"""Serves the dashboard. Importing this loads the whole web stack."""

import socket

from bridges.host.web_server import serve_app
from prime.dashboard.app import make_app
from prime.dashboard.source import Source


async def serve(source: Source, listener: socket.socket) -> None:
    await serve_app(make_app(source), listener)
