"""The proxy of one sandbox: it takes the connections that come to the sockets on that sandbox's loopback."""

import asyncio
import logging
import socket
from collections.abc import Sequence

from bridges.authority.credentials import Credentials
from bridges.host.sandboxes import Proxy
from bridges.network import environment, git
from bridges.network.certificates import Authority
from bridges.network.connection import Connection, Shared
from bridges.network.policies import Policy
from bridges.network.spool import Spool
from bridges.network.tally import Tally
from zoolib.clock import Clock

MAX_CONNECTIONS = 64  # More wait until one of these has closed.
RETRY_SECONDS = 0.1

log = logging.getLogger(__name__)


class SandboxProxy(Proxy):
    def __init__(
        self, policy: Policy, authority: Authority, credentials: Credentials, spool: Spool, clock: Clock
    ) -> None:
        self.addresses = environment.addresses(policy.reach().scope)
        self._room = asyncio.Semaphore(MAX_CONNECTIONS)
        tally = Tally(policy, clock)
        self._shared = Shared(policy, tally, git.Repositories(), authority, credentials, spool, self._room.locked)

    def news(self) -> list[str]:
        return self._shared.tally.news()

    async def serve(self, listeners: Sequence[socket.socket]) -> None:
        async with asyncio.TaskGroup() as tasks:
            for listener in listeners:
                tasks.create_task(self._accept(listener, tasks))

    async def _accept(self, listener: socket.socket, tasks: asyncio.TaskGroup) -> None:
        listener.setblocking(False)
        while True:
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # The program has given up already, or Prime is out of descriptors.
                await asyncio.sleep(RETRY_SECONDS)
                continue
            try:
                await self._room.acquire()
            except asyncio.CancelledError:
                accepted.close()
                raise
            tasks.create_task(self._serve(accepted))
            await asyncio.sleep(0)

    async def _serve(self, accepted: socket.socket) -> None:
        try:
            await Connection(accepted, self._shared).serve()
        except Exception:
            log.exception("a connection to the proxy failed")
        finally:
            self._room.release()
