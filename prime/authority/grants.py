"""The operator's hand on the grants of the running Zoo, and the end of each grant when its time is up."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from bridges.authority.grants import Grants
from bridges.authority.limits import Seconds
from bridges.host.api import Config
from bridges.host.authority import HolderEntry, NewGrant, ShownGrant
from bridges.host.paths import Home
from bridges.host.service import Service
from prime.authority.granting import Granting
from prime.control.api import GrantApi
from prime.settings.schema import Settings
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database


@dataclass(eq=False)
class GrantService(Service, GrantApi):
    settings: Config[Settings]
    home: Home
    db: Database
    clock: Clock
    grants: Grants
    reload_settings: Callable[[], Awaitable[object]]

    def __post_init__(self) -> None:
        self._bell = Bell()
        self._turn = asyncio.Lock()  # Each change starts from the settings that the last one left.
        self.grants.listeners.append(self._bell.ring)

    async def serve(self) -> None:
        while True:
            ends = [grant.until for grant in self.grants.all() if grant.until]
            await self._bell.wait(min(min(ends) - self.clock.now(), 5) if ends else None)

    async def prune(self, before: float) -> None:
        self.grants.prune(before)

    async def caps(self, soul: str | None = None) -> list[HolderEntry]:
        return await self._granting().caps(soul)

    async def grant(
        self,
        soul: str,
        cap: str,
        value: Any = True,
        seconds: Seconds | None = None,
        uses: Annotated[int, Field(ge=1, le=10**9)] | None = None,
        rate: str | None = None,
        methods: list[str] | None = None,
        source: str | None = None,
        add: bool = False,
    ) -> NewGrant:
        async with self._turn:
            given = await self._granting().grant(soul, cap, value, seconds, uses, rate, methods, source, add)
        await self.db.synced()
        return given

    async def revoke(self, soul: str, cap: str, id: int | None = None) -> list[ShownGrant]:
        async with self._turn:
            ended = await self._granting().revoke(soul, cap, id)
        await self.db.synced()
        return ended

    async def revoke_tools(self, server: str) -> list[str]:
        async with self._turn:
            holders = await self._granting().revoke_tools(server)
        await self.db.synced()
        return holders

    def _granting(self) -> Granting:
        return Granting(self.home, self.settings(), self.grants, self.db, self.clock, self.reload_settings)
