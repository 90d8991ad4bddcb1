"""Carries kapnetd's gossip to the peers that share the braid: on private relays if any are set, else by their links."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bridges.host.alerts import Alerts
from bridges.host.api import Souls
from bridges.host.events import Events
from bridges.host.plans import Plan
from bridges.host.service import Service
from bridges.kapnet.braid import Mark
from bridges.kapnet.service import KapnetService
from bridges.kapnet.settings import KapnetSettings
from bridges.nostr.capability import APP_DATA
from bridges.nostr.pool import Pool
from bridges.nostr.service import NostrService, keep_pool
from bridges.peers.policy import PeerPolicy
from bridges.peers.service import PeerLinks
from identities.keys import Key
from identities.nostr.events import Event, sign_event, tag
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.errors import ZooError
from zoolib.text import parse_json, to_json

PACE_SECONDS = 1  # A replaceable event needs a later second than the one that it replaces.
NAG_SECONDS = 4  # While braids differ and nothing moves, the wait before repeating doubles from this.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Setup:
    peers: dict[str, str]  # Public keys, by name.
    settings: KapnetSettings
    proxy: str


@dataclass
class _Talk:
    public: str
    moved: float  # When the braids last agreed, or came closer.
    progress: object = None
    said: object = None
    said_at: float = 0
    heard: object = None  # The newest message, until kapnetd has it.
    heard_date: int = 0
    bell: Bell = field(default_factory=Bell)


@dataclass(eq=False)
class Gossip(Service):
    clock: Clock
    events: Events
    alerts: Alerts
    key: Key
    souls: Souls
    nostr: NostrService
    kapnet: KapnetService
    policy: PeerPolicy
    links: PeerLinks

    def __post_init__(self) -> None:
        self._plan: Plan[_Setup] = Plan(self.events, self.souls)
        self._talks: dict[str, _Talk] = {}

    def configure(self) -> None:
        """An outside daemon has gossip of its own."""
        settings = self.kapnet.settings()
        peers = {name: peer.public for name, peer in self.policy.by_name.items() if peer.caps.kapnet}
        setup = _Setup(peers, settings, self.nostr.settings().proxy)
        self._plan.set(setup if peers and not settings.socket else None)

    async def serve(self) -> None:
        with self.links.gossip.listening(lambda letter: self._hear(*letter)):
            await self._plan.follow(self._gossip)

    async def _gossip(self, setup: _Setup) -> None:
        self._talks = {name: _Talk(public, self.clock.steady()) for name, public in setup.peers.items()}
        pool = Pool(setup.settings.relays, setup.proxy, self.key, self._repeat)
        wanted = {"kinds": [APP_DATA], "authors": list(setup.peers.values()), "#d": [_topic(self.key.public)]}
        reading = pool.following("Kapnet's gossip", lambda: wanted, self._take_event)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(keep_pool(self.alerts, pool, [reading], "kapnet-relay:"))
                tasks.create_task(self._watch_braid())
                for name, talk in self._talks.items():
                    tasks.create_task(self._converse(name, talk, setup.settings, pool))
        finally:
            self._talks, self.kapnet.agreement = {}, {}
            self.alerts.replace("diverged:", {})

    async def _converse(self, name: str, talk: _Talk, settings: KapnetSettings, pool: Pool) -> None:
        while True:
            agrees, trouble = False, ""
            try:
                agrees = await self._take_turn(name, talk, settings, pool)
            except ZooError as error:
                trouble = f" ({error})"
                log.warning("gossip with %s failed: %s", name, error)
            self._judge(name, agrees, self.clock.steady() - talk.moved > settings.diverged_seconds, trouble)
            await asyncio.sleep(PACE_SECONDS)
            await talk.bell.wait(settings.gossip_seconds if agrees else min(NAG_SECONDS, settings.diverged_seconds))

    async def _take_turn(self, name: str, talk: _Talk, settings: KapnetSettings, pool: Pool) -> bool:
        daemon, heard, talk.heard = self.kapnet.daemon, talk.heard, None
        if heard is not None:
            await daemon.gossip_from(talk.public, heard)
        standing, now = await daemon.gossip_for(talk.public), self.clock.steady()
        if standing.agrees or standing.progress != talk.progress or self.kapnet.agreement.get(name):
            talk.moved, talk.progress = now, standing.progress
        nag = max(NAG_SECONDS, talk.said_at - talk.moved)
        patience = settings.gossip_seconds if standing.agrees else min(settings.gossip_seconds, nag)
        if standing.message != talk.said or (heard is not None and standing.doubted) or now - talk.said_at >= patience:
            talk.said, talk.said_at = standing.message, now
            self._say(name, talk, standing.message, pool if settings.relays else None)
        return standing.agrees

    def _say(self, name: str, talk: _Talk, message: dict[str, Any], pool: Pool | None) -> None:
        if pool:
            tags, now = [["d", _topic(talk.public)]], int(self.clock.now())
            pool.offer(name, [sign_event(self.key, APP_DATA, to_json(message), tags, now)])
        else:
            self.links.post(name, "gossip", message)

    def _judge(self, name: str, agrees: bool, is_stalled: bool, trouble: str) -> None:
        agreement = self.kapnet.agreement
        if agreement.get(name) != agrees:
            agreement[name] = agrees
            self.events.changed.publish(None)
        if is_stalled and not agrees:
            text = f"The braids of this Zoo and of {name} stay diverged{trouble}. Check that {name} runs, shares"
            self.alerts.hold(f"diverged:{name}", f"{text} its braid with this Zoo, and has the same kapnet.relays.")
        elif agrees:
            self.alerts.clear(f"diverged:{name}")

    async def _watch_braid(self) -> None:
        """Others may write to kapnet.sock, so it is the daemon that says when the braid has grown."""
        mark = Mark()
        while True:
            with suppress(ZooError):  # Each conversation reports a failing daemon.
                mark = await self.kapnet.daemon.growth(mark)
                for talk in self._talks.values():
                    talk.bell.ring()
            await asyncio.sleep(PACE_SECONDS / 2)

    def _take_event(self, event: Event) -> None:
        for name, talk in self._talks.items():
            is_for_us = (event["pubkey"], tag(event, "d")) == (talk.public, _topic(self.key.public))
            if is_for_us and event["created_at"] >= talk.heard_date:
                talk.heard_date = min(event["created_at"], int(self.clock.now()))
                self._hear(name, parse_json(event["content"]))

    def _hear(self, name: str, untrusted_message: object) -> None:
        if talk := self._talks.get(name):
            talk.heard = untrusted_message
            talk.bell.ring()

    def _repeat(self) -> None:
        """A relay that has come back may have lost what it held."""
        for talk in self._talks.values():
            talk.said = None
            talk.bell.ring()


def _topic(receiver: str) -> str:
    return f"zoo-kapnet/{receiver}"
