"""The dashboard of a Zoo that is down: its last state, read-only, from a process that ends once nobody looks."""

import asyncio
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

from bridges.host.messages import Json
from bridges.host.paths import Home
from bridges.host.status import Status
from prime.dashboard import access, server
from prime.dashboard.failures import Failure
from prime.dashboard.source import PATIENCE_SECONDS
from prime.home import locks
from prime.home.last_status import last_status, stopped
from prime.settings.load import load
from prime.settings.schema import Settings
from zoolib.aio import first
from zoolib.errors import NotRunning

LINGER_SECONDS = 150  # A browser may let a hidden page ask only once a minute.


class Stopped:
    def __init__(self, home: Home) -> None:
        settings = load(home)
        self.settings: Callable[[], Settings] = lambda: settings
        self.roots = self.settings().paths.under(home)
        self.token = access.Token.load(self.roots.private)
        self._home = home
        self._seen_at = time.monotonic()

    def status(self) -> Status:
        return stopped(last_status(self._home))

    def failures(self) -> list[Failure]:
        return []  # Nothing can be retried, and the alerts say what failed.

    async def changed(self, seen: int) -> int:
        self._seen_at = time.monotonic()
        await asyncio.sleep(PATIENCE_SECONDS if seen == 0 else 0)
        return 0

    async def call(self, method: str, params: Json) -> Any:
        raise NotRunning("the Zoo is not running; start it with `zoo up`")

    async def unwanted(self) -> None:
        """Returns once no page is open, the Zoo has started, or its home is gone."""
        home = self._home
        while time.monotonic() - self._seen_at < LINGER_SECONDS and home.run.is_dir():
            if locks.supervisor_pid(home):
                return
            await asyncio.sleep(0.5)


async def _show(home: Home, listener: socket.socket) -> None:
    source = Stopped(home)
    await first(server.serve(source, listener), source.unwanted())


def main(root: str, descriptor: str) -> None:
    home = Home.at(root)
    if locks.acquire(home.run / access.VIEWER_LOCK) is not None:
        asyncio.run(_show(home, socket.socket(fileno=int(descriptor))))


if __name__ == "__main__":
    main(*sys.argv[1:])
