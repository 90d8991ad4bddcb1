"""Connects an HTTP server's client to that server's hosts, and to no other.

Each port on the sandbox's loopback leads to one fixed host. The client does its own TLS, and Prime only copies bytes.
"""

import asyncio
import socket
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from urllib.parse import urlsplit

from bridges.host.outer_proxy import proxy_for
from bridges.host.outer_tunnel import FAULTS, Streams, dial_through
from bridges.host.sandboxes import Proxy
from zoolib.aio import first

FIRST_PORT = 8001
MAX_CONNECTIONS = 16  # To one host. More wait.
CONNECT_SECONDS = 15
RETRY_SECONDS = 0.1


class Tunnels(Proxy):
    def __init__(self, urls: Iterable[str]) -> None:
        self.ports = {url: port for port, url in enumerate(dict.fromkeys(urls), FIRST_PORT)}
        self.addresses = [("127.0.0.1", port) for port in self.ports.values()]
        self._fault = ""

    def news(self) -> list[str]:
        """Say why the latest connection failed, if it did."""
        fault, self._fault = self._fault, ""
        return [fault] if fault else []

    async def serve(self, listeners: Sequence[socket.socket]) -> None:
        urls = {port: url for url, port in self.ports.items()}
        async with asyncio.TaskGroup() as tasks:
            for listener in listeners:
                tasks.create_task(self._accept(listener, urls[listener.getsockname()[1]], tasks))

    async def _accept(self, listener: socket.socket, url: str, tasks: asyncio.TaskGroup) -> None:
        listener.setblocking(False)
        room = asyncio.Semaphore(MAX_CONNECTIONS)
        while await room.acquire():
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # The client has given up already, or Prime is out of descriptors.
                room.release()
                await asyncio.sleep(RETRY_SECONDS)
            else:
                tasks.create_task(self._carry(accepted, url)).add_done_callback(lambda _: room.release())
                await asyncio.sleep(0)

    async def _carry(self, accepted: socket.socket, url: str) -> None:
        from_client, to_client = await asyncio.open_connection(sock=accepted)
        with closing(to_client):
            try:
                from_server, to_server = await asyncio.wait_for(_dial(url), CONNECT_SECONDS)
            except FAULTS as error:
                self._fault = str(error) or "it does not answer"
                return
            self._fault = ""
            with closing(to_server):
                await first(_copy(from_client, to_server), _copy(from_server, to_client))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while block := await reader.read(1 << 16):
            writer.write(block)
            await writer.drain()


async def _dial(url: str) -> Streams:
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    if proxy := proxy_for(url, ""):
        return await dial_through(proxy, host, port)
    return await asyncio.open_connection(host, port, happy_eyeballs_delay=0.25)
