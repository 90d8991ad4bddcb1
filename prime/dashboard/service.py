"""Holds the dashboard's port. The web stack is loaded at the first connection."""

import asyncio
import importlib
import socket
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.paths import Home, Roots
from bridges.host.service import Service
from bridges.host.status import Status
from identities.secrets import Mask
from prime.control.api import DashboardApi
from prime.control.server import ControlServer
from prime.dashboard import access
from prime.dashboard.failures import Failure, failures
from prime.dashboard.source import PATIENCE_SECONDS
from prime.oversight.status import StatusService
from prime.settings.schema import Settings
from zoolib.aio import Bell, first
from zoolib.clock import Clock, until_tick
from zoolib.database import Database
from zoolib.errors import ZooError

RETRY_SECONDS = 5


@dataclass(eq=False)
class Dashboard(Service, DashboardApi):
    settings: Config[Settings]
    home: Home
    roots: Roots
    db: Database
    clock: Clock
    events: Events
    alerts: Alerts
    mask: Mask
    status_service: StatusService
    control: ControlServer

    def __post_init__(self) -> None:
        self._listener: socket.socket | None = None
        self._moved = Bell()
        self._version = 0
        self.events.changed.listen(self._count_change)

    @cached_property
    def token(self) -> access.Token:
        token = access.Token.load(self.roots.private)
        self.mask.learn([token.whole])
        return token

    def status(self) -> Status:
        return self.status_service.snapshot()

    def failures(self) -> list[Failure]:
        return failures(self.db, self.settings().fleet, self.alerts.runs(), self.clock.now())

    async def changed(self, seen: int) -> int:
        await self.events.until(lambda: self._version != seen, PATIENCE_SECONDS)
        return self._version

    async def call(self, method: str, params: Json) -> Any:
        try:
            return await self.control.call(method, params)
        except ZooError as error:
            raise ZooError(self.mask(str(error))) from None

    async def dashboard(self) -> int:
        vars(self).pop("token", None)
        return self._open()

    def configure(self) -> None:
        """Open the dashboard if it has a fixed port or was ever opened, because a page may be waiting for it."""
        try:
            if self._fixed_port or access.last_port(self.home):
                self._open()
        except ZooError as error:
            self.alerts.hold("dashboard", str(error))
        else:
            self.alerts.clear("dashboard")

    async def serve(self) -> None:
        while True:
            if self._listener:
                await first(self._attend(self._listener.dup()), self._moved.wait())
            elif not await self._moved.wait(until_tick(RETRY_SECONDS)):
                self.configure()

    @property
    def _fixed_port(self) -> int:
        return self.settings().dashboard.port

    def _open(self) -> int:
        if self._listener is None or self._fixed_port not in (0, self._listener.getsockname()[1]):
            access.stop_viewer(self.home)
            old, self._listener = self._listener, access.listen(self.home, self._fixed_port)
            if old:
                old.close()
            self._moved.ring()
        return int(self._listener.getsockname()[1])

    async def _attend(self, listener: socket.socket) -> None:
        with listener:
            await _wait_for_connection(listener)
            server = await asyncio.to_thread(importlib.import_module, "prime.dashboard.server")
            await server.serve(self, listener)

    def _count_change(self, _: None) -> None:
        self._version += 1


async def _wait_for_connection(listener: socket.socket) -> None:
    """Wait for a connection, and leave it for the server to accept."""
    loop, bell = asyncio.get_running_loop(), Bell()
    loop.add_reader(listener, bell.ring)
    try:
        await bell.wait()
    finally:
        loop.remove_reader(listener)
