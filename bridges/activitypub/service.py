"""Runs the fediverse server while `[activitypub]` names an actor. Until then it has no process and no port."""

import asyncio
import importlib
import os
import socket
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from bridges.activitypub.api import ActorOverview, FediverseApi
from bridges.activitypub.capability import ActivityPub, Actors, Post, Published, Standing
from bridges.activitypub.delivery import Deliveries
from bridges.activitypub.documents import Site
from bridges.activitypub.exchange import LINK_LIMITS
from bridges.activitypub.handles import UNKNOWN, Handles
from bridges.activitypub.inbox import REFUSED, Inbox
from bridges.activitypub.posts import Posts
from bridges.activitypub.questions import Questions
from bridges.activitypub.settings import ActivityPubSettings
from bridges.activitypub.store import FediverseStore
from bridges.activitypub.streams import Streams
from bridges.authority.gate import Gate
from bridges.dataspace.service import Publisher
from bridges.dataspace.space import Fact
from bridges.declare import Verdict
from bridges.host.alerts import Alerts
from bridges.host.api import Config, Roster
from bridges.host.events import Events
from bridges.host.sandboxes import Sandboxes
from bridges.host.service import Service
from bridges.host.workers import keep_running, run_worker, until_ready, worker_program
from bridges.ocapn.vat import Ref
from bridges.run import Run
from identities.vault import Secrets
from zoolib.aio import Bell, first
from zoolib.clock import Clock
from zoolib.errors import Busy, Denied, UsageError, suggestion
from zoolib.text import one_line

if TYPE_CHECKING:
    from bridges.activitypub.instance import Instance

LISTEN_RETRY_SECONDS = 2


@dataclass(eq=False)
class Fediverse(Service, FediverseApi, Actors, Publisher):
    settings: Config[ActivityPubSettings]
    roster: Config[Roster]
    clock: Clock
    events: Events
    alerts: Alerts
    secrets: Secrets
    gate: Gate
    store: FediverseStore
    posts: Posts
    inbox: Inbox
    questions: Questions
    deliveries: Deliveries
    sandboxes: Sandboxes

    def __post_init__(self) -> None:
        self._settings = ActivityPubSettings()  # Without the actors that are no souls.
        self._is_running = False
        self._outdated = Bell()
        self._handles = Handles(self.settings, self.alerts, self.store)
        self._askers: dict[str, list[str]] = {}  # By soul, as last committed.

    def configure(self) -> None:
        """Apply the settings. What each actor allows holds at once, and anything else needs a new server."""
        old, new, fleet = self._settings, self.settings(), self.roster().fleet
        faults = {
            name: f"activitypub.actors names {name[:40]!r}, which is no soul. {suggestion(name[:40], fleet)}"
            for name in new.actors.keys() - fleet
        }
        self.alerts.replace("activitypub-actor:", faults)
        new = self._settings = new.model_copy(update={"actors": {k: v for k, v in new.actors.items() if k in fleet}})
        if (old.url, old.listen, old.hosts, old.actors.keys()) != (new.url, new.listen, new.hosts, new.actors.keys()):
            self._is_running = False
            self._outdated.ring()

    def commit(self) -> None:
        self._handles.commit()
        before, self._askers = self._askers, {soul: actor.askers for soul, actor in self._settings.actors.items()}
        for soul, askers in before.items():
            if askers != self._askers.get(soul):
                self.alerts.clear(REFUSED + soul)
        if self._settings.blocked:
            self._drop_blocked_followers()

    async def serve(self) -> None:
        while True:
            await self._outdated.wait(0)
            self.alerts.clear("activitypub")
            self.alerts.clear("activitypub-listener")
            if self._settings.actors:
                await first(self._run(), self._outdated.wait())
            else:
                await self._outdated.wait()

    async def published(self) -> list[Fact]:
        return [self._fact(soul) for soul in self._settings.actors] if self._is_running else []

    def require_actor(self, soul: str) -> None:
        if soul not in self._settings.actors:
            raise Denied(f"{soul} is no actor; the operator can make it one with `zoo fediverse add {soul}`")

    def asked_in_public(self, soul: str, note: str) -> bool:
        self._require_running()
        return bool(self.posts.answerable(soul, note)["public"])

    async def publish(self, run: Run, content: Post) -> Published:
        self._require_running()
        return {"status": "published", "id": await self.posts.publish(run, content)}

    def verdict(self, post: str) -> Verdict:
        return self.store.verdict(post.rpartition("/")[2])

    def standing(self, soul: str) -> Standing:
        self._require_running()
        return self.posts.standing(soul)

    async def fediverse_actors(self) -> list[ActorOverview]:
        await self.events.until(lambda: self._is_running or not self._settings.actors, 30)
        if self._settings.actors:
            self._require_running()
        return [self._overview(soul) for soul in self._settings.actors]

    async def fediverse_delete(self, id: str) -> None:
        self._require_running()
        await self.posts.delete(id.rpartition("/")[2], self._settings.actors)

    async def _run(self) -> None:
        await asyncio.to_thread(importlib.import_module, "bridges.activitypub.server")  # Too slow for the loop.
        from bridges.activitypub.instance import Instance, key_of
        from bridges.activitypub.pages import Pages
        from bridges.activitypub.server import Server

        keys = {soul: await key_of(self.secrets, soul) for soul in list(self._settings.actors)}
        streams = Streams()
        instance = Instance(self.settings, self.clock, keys, streams)
        server = Server(instance, Pages(instance, self.store, self.posts, self.inbox, self._profile_facts), streams)
        program = worker_program("bridges.activitypub.listener.main", instance.site.origin, *keys)
        program = replace(program, may_run_unconfined=True)

        async def attend(listener: Ref) -> str:
            why: str = await first(server.use(listener), self._reach_out(listener, instance))
            return why

        self._is_running = True
        self.events.changed.publish(None)
        async with asyncio.TaskGroup() as tasks:
            run = partial(run_worker, self.sandboxes, program, server.served(), attend, LINK_LIMITS)
            tasks.create_task(keep_running(run, self._report_down, self.clock))
            tasks.create_task(self.questions.serve())
            with await self._listen() as port:
                await server.serve(port)

    async def _reach_out(self, listener: Ref, instance: "Instance") -> None:
        """Deliver and look up while this listener is there to read the answers, so that no try is spent without one."""
        await until_ready(listener)
        self.alerts.clear("activitypub-listener")
        send, finger = partial(instance.send, listener), partial(instance.finger, listener)
        await first(self.deliveries.serve(send), self._handles.serve(finger))

    def _report_down(self, why: str) -> None:
        text = f"The fediverse listener is down, and is being restarted: {one_line(why, 400)}"
        self.alerts.hold("activitypub-listener", text)

    async def _listen(self) -> socket.socket:
        """Open the public port, with an alert for as long as that fails."""
        address, where = self._settings.address, self._settings.listen
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        while True:
            try:
                listener = socket.create_server(address, family=family)
            except OSError as error:
                why = os.strerror(error.errno or 0)
                text = f"The fediverse cannot be served on {where}: {why}. Change activitypub.listen."
                self.alerts.hold("activitypub", text)
                await asyncio.sleep(LISTEN_RETRY_SECONDS)
            else:
                self.alerts.clear("activitypub")
                return listener

    def _overview(self, soul: str) -> ActorOverview:
        overview, alerts = self.posts.overview(soul), {alert["cause"]: alert["text"] for alert in self.alerts.open()}
        problems = [alerts.get("activitypub"), alerts.get("activitypub-listener")]
        if not self.questions.grants.live(soul, ActivityPub.key):
            problems.append(f"It can neither post nor be asked; run `zoo grant {soul} {ActivityPub.key} true`.")
        problems += [overview["error"], *(alerts.get(UNKNOWN + handle) for handle in overview["handles"])]
        overview["error"] = next(filter(None, problems), None)
        return overview

    def _profile_facts(self, soul: str) -> dict[str, str]:
        offered = (method for methods in self.gate.offered(soul).values() for method in methods.values())
        tools = ", ".join(sorted(method.name for method in offered if method.is_tool))
        return {"Model": self.roster().model_name(soul) or "none", "Tools": tools or "none"}

    def _fact(self, soul: str) -> Fact:
        counts = {"followers": self.store.count_followers(soul), "posts": self.store.count_posts(soul)}
        return {"kind": "actor", "soul": soul, "id": Site(self._settings.url).actor(soul), **counts}

    def _drop_blocked_followers(self) -> None:
        for soul in self._settings.actors:
            for follower in self.store.followers(soul):
                if self._settings.blocks(follower["actor"]):
                    self.store.unfollow(soul, follower["actor"])

    def _require_running(self) -> None:
        if not self._settings.actors:
            raise UsageError("no soul is an actor; see `zoo fediverse add --help`")
        if not self._is_running:
            raise Busy("the fediverse server is starting; if it stays so, see `zoo logs`")
