"""Runs the fediverse server while `[activitypub]` names an actor. Until then nothing of it is loaded."""

import asyncio
import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bridges.activitypub.api import FediverseApi
from bridges.activitypub.capability import Post
from bridges.activitypub.settings import ActivityPubSettings
from bridges.activitypub.store import Store
from bridges.authority.audit import Audit
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.dataspace.space import Fact
from bridges.declare import Run, Verdict
from bridges.host.alerts import Alerts
from bridges.host.api import Config, History, Roster, Signals, Souls
from bridges.host.events import Events
from bridges.host.service import Service
from bus.log import SignalLog
from identities.keys import Key
from identities.secrets import Mask
from identities.vault import Secrets
from zoolib.aio import Bell, first
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Busy, Denied, UsageError, suggestion

if TYPE_CHECKING:
    from bridges.activitypub.instance import Instance


@dataclass(eq=False)
class Fediverse(Service, FediverseApi):
    settings: Config[ActivityPubSettings]
    roster: Config[Roster]
    db: Database
    clock: Clock
    events: Events
    alerts: Alerts
    mask: Mask
    runs: History
    audit: Audit
    gate: Gate
    signals: SignalLog
    grants: Grants
    key: Key
    router: Signals
    souls: Souls
    secrets: Secrets

    def __post_init__(self) -> None:
        self._settings = ActivityPubSettings()
        self._instance: Instance | None = None
        self._moved = Bell()

    def configure(self) -> None:
        """What each actor allows holds at once. Anything else needs a new server."""
        old, new, fleet = self._settings, self.settings(), self.roster().fleet
        faults = {
            name: f"activitypub.actors names {name[:40]!r}, which is no soul. {suggestion(name[:40], fleet)}"
            for name in new.actors.keys() - fleet
        }
        self.alerts.replace("activitypub-actor:", faults)
        new = self._settings = new.model_copy(update={"actors": {k: v for k, v in new.actors.items() if k in fleet}})
        if (old.url, old.listen, old.hosts, old.actors.keys()) != (new.url, new.listen, new.hosts, new.actors.keys()):
            self._instance = None
            self._moved.ring()
        elif self._instance:
            self._instance.reconfigure(new)

    async def serve(self) -> None:
        while True:
            await self._moved.wait(0)
            self.alerts.clear("activitypub")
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
        await self.db.synced()
        return {"status": "published", "id": id}

    def verdict(self, post: str) -> Verdict:
        return Store(self.db).verdict(post.rpartition("/")[2])

    def standing(self, soul: str) -> dict[str, Any]:
        return self._running().standing(soul)

    async def fediverse_actors(self) -> list[dict[str, Any]]:
        await self.events.until(lambda: self._instance or not self._settings.actors, 30)
        return [self._running().overview(soul) for soul in self._settings.actors]

    async def fediverse_delete(self, id: str) -> None:
        self._running().delete(id.rpartition("/")[2])
        await self.db.synced()

    async def _run(self) -> None:
        await asyncio.to_thread(importlib.import_module, "bridges.activitypub.server")  # Too slow for the loop.
        from bridges.activitypub import server

        keys = {soul: await server.key_of(self.secrets, soul) for soul in list(self._settings.actors)}
        self._instance = instance = server.Instance(
            self._settings,
            keys,
            self.roster,
            self.db,
            self.clock,
            self.mask,
            self.runs,
            self.audit,
            self.gate,
            self.events,
            self.alerts,
            self.signals,
            self.grants,
            self.key,
            self.router,
            self.souls,
        )
        self.events.changed.publish(None)
        await server.serve(instance)

    def _running(self) -> "Instance":
        if not self._settings.actors:
            raise UsageError("no soul is an actor; see `zoo fediverse add --help`")
        if self._instance is None:
            raise Busy("the fediverse server is starting; if it stays so, see `zoo logs`")
        return self._instance
