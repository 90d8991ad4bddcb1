"""Holds the dashboard's port. The web stack is loaded when the first visitor knocks."""

import asyncio
import importlib
import socket
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bus.clock import until_tick
from identities.errors import ZooError
from prime.dashboard import access
from prime.dashboard.source import PATIENCE_SECONDS
from prime.home import Roots
from prime.part import Part, control
from prime.parts.control import Control
from prime.parts.status import Status
from prime.settings.schema import Settings
from prime.settings.sections.dashboard import DashboardSettings
from prime.tasks import Bell, first

if TYPE_CHECKING:
    from prime.zoo import Zoo

RETRY_SECONDS = 5


class Dashboard(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._listener: socket.socket | None = None
        self._moved = Bell()
        self._version = 0
        zoo.events.changed.listen(self._count_change)

    @cached_property
    def token(self) -> access.Token:
        token = access.Token.load(self.roots.private)
        self.zoo.mask.learn([token.whole])
        return token

    @property
    def roots(self) -> Roots:
        return self.zoo.roots

    @property
    def settings(self) -> Settings:
        return self.zoo.settings

    def status(self) -> dict[str, Any]:
        return self.zoo.part(Status).snapshot()

    async def changed(self, seen: int) -> int:
        await self.zoo.events.until(lambda: self._version != seen, PATIENCE_SECONDS)
        return self._version

    async def call(self, method: str, params: dict[str, Any], emit: Callable[[Any], None]) -> Any:
        try:
            return await self.zoo.part(Control).call(method, params, emit)
        except ZooError as error:
            raise ZooError(self.zoo.mask(str(error))) from None

    @control
    async def dashboard(self) -> int:
        """Open the dashboard, take up its token anew, and give its port."""
        vars(self).pop("token", None)
        return self._open()

    def reload(self) -> None:
        """A dashboard that was ever opened stays so, because a page may be waiting for it."""
        try:
            if self._fixed_port or access.last_port(self.zoo.home):
                self._open()
        except ZooError as error:
            self.zoo.alerts.hold("dashboard", str(error))
        else:
            self.zoo.alerts.clear("dashboard")

    async def serve(self) -> None:
        while True:
            if self._listener:
                await first(self._attend(self._listener.dup()), self._moved.wait())
            elif not await self._moved.wait(until_tick(RETRY_SECONDS)):
                self.reload()

    @property
    def _fixed_port(self) -> int:
        return self.settings.section(DashboardSettings).port

    def _open(self) -> int:
        if self._listener is None or self._fixed_port not in (0, self._listener.getsockname()[1]):
            access.stop_viewer(self.zoo.home)
            old, self._listener = self._listener, access.listen(self.zoo.home, self._fixed_port)
            if old:
                old.close()
            self._moved.ring()
        return int(self._listener.getsockname()[1])

    async def _attend(self, listener: socket.socket) -> None:
        with listener:
            await _knock(listener)
            server = await asyncio.to_thread(importlib.import_module, "prime.dashboard.server")
            await server.serve(self, listener)

    def _count_change(self, _: None) -> None:
        self._version += 1


async def _knock(listener: socket.socket) -> None:
    """Wait for a connection, and leave it for the server to accept."""
    loop, bell = asyncio.get_running_loop(), Bell()
    loop.add_reader(listener, bell.ring)
    try:
        await bell.wait()
    finally:
        loop.remove_reader(listener)
