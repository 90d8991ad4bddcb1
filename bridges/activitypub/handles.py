"""Finds the actor behind each asker and reader that is given as `@name@host`.

An id cannot be guessed from a handle: Mastodon gives older accounts `/users/NAME`, and newer ones `/ap/users/NUMBER`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bridges.activitypub.settings import ActivityPubSettings
from bridges.activitypub.store import FediverseStore
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bus.labels import outside
from zoolib.aio import Bell
from zoolib.errors import ZooError

UNKNOWN = "activitypub-handle:"  # And a handle: the cause of an alert.
RETRY_SECONDS, REFRESH_SECONDS = 300, 86400
AT_ONCE = 8

LookUp = Callable[[str], Awaitable[str]]  # Gives the id of a handle's actor, or nothing if there is no such account.


@dataclass(eq=False)
class Handles:
    settings: Config[ActivityPubSettings]
    alerts: Alerts
    store: FediverseStore

    def __post_init__(self) -> None:
        self._changed, self._room = Bell(), asyncio.Semaphore(AT_ONCE)

    def commit(self) -> None:
        """Forget the handles that the settings name no more, and have those that lack an actor looked up."""
        wanted, known = self.settings().handles, self.store.handles()
        for handle in known.keys() - wanted:
            self.store.forget_handle(handle)
            self.alerts.clear(UNKNOWN + handle)
        if not all(map(known.get, wanted)):
            self._changed.ring()

    async def serve(self, look_up: LookUp) -> None:
        while True:
            found = await asyncio.gather(*(self._find(handle, look_up) for handle in self.settings().handles))
            await self._changed.wait(REFRESH_SECONDS if all(found) else RETRY_SECONDS)

    async def _find(self, handle: str, look_up: LookUp) -> bool:
        """Look a handle up. While its server does not answer, what it last said holds.

        A name or a domain can pass to a stranger, so a handle stands only for the first actor that it named.
        """
        try:
            async with self._room:
                actor, why = await look_up(handle), "its server knows no such account"
        except ZooError as error:
            actor, why = self.store.handles().get(handle, ""), str(error)
        if handle not in self.settings().handles:
            return True
        why = f"it was not found: {why}. Check it in activitypub.actors"
        if actor and (first := self.store.first_actor(handle)) not in ("", actor):
            why = f"it was {first} and is now {actor}. If that is the same person, give that id in activitypub.actors"
            actor = ""
        self.store.set_handle(handle, actor)
        if actor:
            self.alerts.clear(UNKNOWN + handle)
        else:
            text = f"{handle} can neither ask nor read, since {why}."
            self.alerts.hold(UNKNOWN + handle, text, labels=outside("the fediverse"))
        return bool(actor)
