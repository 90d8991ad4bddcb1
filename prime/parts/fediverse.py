"""Runs the fediverse server while `[activitypub]` names an actor. Until then nothing of it is loaded."""

import asyncio
import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bridges.activitypub.capability import Post
from bridges.activitypub.store import Store
from bridges.dataspace.space import Fact
from bridges.declare import Run, Verdict
from identities.errors import Busy, Denied, UsageError, suggestion
from prime.part import Part, control
from prime.settings.sections.activitypub import ActivityPubSettings
from prime.tasks import Bell, first

if TYPE_CHECKING:
    from prime.fediverse.instance import Instance
    from prime.zoo import Zoo


class Fediverse(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._settings = ActivityPubSettings()
        self._instance: Instance | None = None
        self._moved = Bell()

    def supplies(self) -> Mapping[str, object]:
        return {"actors": self}

    def reload(self) -> None:
        """What each actor allows holds at once. Anything else needs a new server."""
        old, new, fleet = self._settings, self.zoo.settings.section(ActivityPubSettings), self.zoo.settings.fleet
        faults = {
            name: f"activitypub.actors names {name[:40]!r}, which is no soul. {suggestion(name[:40], fleet)}"
            for name in new.actors.keys() - fleet
        }
        self.zoo.alerts.replace("activitypub-actor:", faults)
        new = self._settings = new.model_copy(update={"actors": {k: v for k, v in new.actors.items() if k in fleet}})
        if (old.url, old.listen, old.hosts, old.actors.keys()) != (new.url, new.listen, new.hosts, new.actors.keys()):
            self._instance = None
            self._moved.ring()
        elif self._instance:
            self._instance.reconfigure(new)

    async def serve(self) -> None:
        while True:
            await self._moved.wait(0)
            self.zoo.alerts.clear("activitypub")
            if self._settings.actors:
                await first(self._run(), self._moved.wait())
            else:
                await self._moved.wait()

    async def published(self) -> list[Fact]:
        return [self._instance.fact(soul) for soul in self._settings.actors] if self._instance else []

    def require_actor(self, soul: str) -> None:
        if soul not in self._settings.actors:
            raise Denied(f"{soul} is no actor; the operator can make it one with `zoo fediverse add {soul}`")

    def asked_in_public(self, soul: str, note: str) -> bool:
        return bool(self._running().question(soul, note)["public"])

    async def publish(self, run: Run, content: Post) -> dict[str, str]:
        id = self._running().publish(run, content)
        await self.zoo.db.synced()
        return {"status": "published", "id": id}

    def verdict(self, post: str) -> Verdict:
        return Store(self.zoo.db).verdict(post.rpartition("/")[2])

    def standing(self, soul: str) -> dict[str, Any]:
        return self._running().standing(soul)

    @control
    async def fediverse_actors(self) -> list[dict[str, Any]]:
        await self.zoo.events.until(lambda: self._instance or not self._settings.actors, 30)
        return [self._running().overview(soul) for soul in self._settings.actors]

    @control
    async def fediverse_delete(self, id: str) -> None:
        self._running().delete(id.rpartition("/")[2])
        await self.zoo.db.synced()

    async def _run(self) -> None:
        server = await asyncio.to_thread(importlib.import_module, "prime.fediverse.server")
        keys = await asyncio.to_thread(server.keys_of, self.zoo.roots, list(self._settings.actors))
        self._instance = instance = server.Instance(self.zoo, self._settings, keys)
        self.zoo.events.changed.publish(None)
        await server.serve(instance)

    def _running(self) -> "Instance":
        if not self._settings.actors:
            raise UsageError("no soul is an actor; see `zoo fediverse add --help`")
        if self._instance is None:
            raise Busy("the fediverse server is starting; if it stays so, see `zoo logs`")
        return self._instance
