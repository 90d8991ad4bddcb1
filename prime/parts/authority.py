"""The operator's hand on the grants of the running Zoo, and the end of each grant when its time is up."""

import asyncio
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from prime.granting import Granting
from prime.part import Part, control
from prime.parts.settings import Reloader
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

Seconds = Annotated[float, Field(gt=0, le=10**9)]


class Authority(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._bell = Bell()
        self._turn = asyncio.Lock()  # Each change starts from the settings that the last one left.
        zoo.grants.listeners.append(self._bell.ring)

    async def serve(self) -> None:
        while True:
            ends = [grant.until for grant in self.zoo.grants.all() if grant.until]
            await self._bell.wait(min(min(ends) - self.zoo.clock.now(), 5) if ends else None)

    async def prune(self, before: float) -> None:
        self.zoo.grants.prune(before)

    @control
    async def caps(self, soul: str | None = None) -> list[dict[str, Any]]:
        return await self._granting().caps(soul)

    @control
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
    ) -> dict[str, Any]:
        async with self._turn:
            given = await self._granting().grant(soul, cap, value, seconds, uses, rate, methods, source, add)
        await self.zoo.db.synced()
        return given

    @control
    async def revoke(self, soul: str, cap: str) -> list[dict[str, Any]]:
        async with self._turn:
            ended = await self._granting().revoke(soul, cap)
        await self.zoo.db.synced()
        return ended

    @control
    async def revoke_tools(self, server: str) -> list[str]:
        async with self._turn:
            holders = await self._granting().revoke_tools(server)
        await self.zoo.db.synced()
        return holders

    def _granting(self) -> Granting:
        zoo = self.zoo
        return Granting(zoo.home, zoo.settings, zoo.grants, zoo.clock, zoo.part(Reloader).reload_settings)
