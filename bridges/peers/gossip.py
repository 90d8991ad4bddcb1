"""Carries kapnetd's gossip to the peers that share the braid: on private relays if any are set, else by their links."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field

from bridges.host.alerts import Alerts
from bridges.host.api import Config, Souls
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.plans import Plan
from bridges.host.service import Service
from bridges.kapnet.braid import Mark
from bridges.kapnet.service import KapnetService
from bridges.kapnet.settings import KapnetSettings
from bridges.nostr.capability import APP_DATA
from bridges.nostr.dial import Dialer
from bridges.nostr.pool import Pool, keep_pool
from bridges.nostr.relay import Filter
from bridges.nostr.service import NostrService
from bridges.peers.service import PeerLinks
from bridges.peers.settings import PeerSettings
from identities.keys import Key
from identities.nostr.events import Event, sign_event, tag
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.errors import ZooError
from zoolib.text import parse_json, to_json

PACE_SECONDS = 1  # A replaceable event needs a later second than the one that it replaces.
REPEAT_SECONDS = 4  # While braids differ and nothing moves, the wait before repeating doubles from this.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Setup:
    peers: dict[str, str]  # Public keys, by name.
    settings: KapnetSettings
    proxy: str


@dataclass
class _Exchange:
    public: str
    moved: float  # When the braids last agreed, or came closer.
    progress: object = None
    said: object = None
    said_at: float = 0
    heard: object = None  # The newest message, until kapnetd has it.
    heard_date: int = 0
    bell: Bell = field(default_factory=Bell)


@dataclass(eq=False)
class GossipService(Service):
    settings: Config[PeerSettings]
    clock: Clock
    events: Events
    alerts: Alerts
    key: Key
    souls: Souls
    nostr: NostrService
    kapnet: KapnetService
    links: PeerLinks

    def __post_init__(self) -> None:
        self._plan: Plan[_Setup] = Plan(self.events, self.souls)
        self._exchanges: dict[str, _Exchange] = {}

    def configure(self) -> None:
        """Plan the gossip. There is none beside an outside daemon, which has gossip of its own."""
        settings = self.kapnet.settings()
        peers = {name: peer.public for name, peer in self.settings().by_name.items() if peer.caps.kapnet}
        setup = _Setup(peers, settings, self.nostr.settings().proxy)
        self._plan.set(setup if peers and not settings.socket else None)

    async def serve(self) -> None:
        with self.links.gossip.listening(lambda letter: self._hear(*letter)):
            await self._plan.follow(self._gossip)

    async def _gossip(self, setup: _Setup) -> None:
        self._exchanges = {name: _Exchange(public, self.clock.steady()) for name, public in setup.peers.items()}
        pool = Pool(setup.settings.relays, Dialer(setup.proxy), self.key, self._repeat)
        wanted: Filter = {"kinds": [APP_DATA], "authors": list(setup.peers.values()), "#d": [_topic(self.key.public)]}
        reading = pool.following("Kapnet's gossip", lambda: wanted, self._take_event)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(keep_pool(self.alerts, pool, [reading], "kapnet-relay:"))
                tasks.create_task(self._watch_braid())
                for name, exchange in self._exchanges.items():
                    tasks.create_task(self._keep_exchanging(name, exchange, setup.settings, pool))
        finally:
            self._exchanges, self.kapnet.agreement = {}, {}
            self.alerts.replace("diverged:", {})

    async def _keep_exchanging(self, name: str, exchange: _Exchange, settings: KapnetSettings, pool: Pool) -> None:
        while True:
            agrees, trouble = False, ""
            try:
                agrees = await self._take_turn(name, exchange, settings, pool)
            except ZooError as error:
                trouble = f" ({error})"
                log.warning("gossip with %s failed: %s", name, error)
            self._report_agreement(
                name, agrees, self.clock.steady() - exchange.moved > settings.diverged_seconds, trouble
            )
            await asyncio.sleep(PACE_SECONDS)
            await exchange.bell.wait(
                settings.gossip_seconds if agrees else min(REPEAT_SECONDS, settings.diverged_seconds)
            )

    async def _take_turn(self, name: str, exchange: _Exchange, settings: KapnetSettings, pool: Pool) -> bool:
        """Hand kapnetd the peer's newest message, and send ours if it is due. Returns whether the braids agree."""
        heard, exchange.heard = exchange.heard, None
        if heard is not None:
            await self.kapnet.client.gossip_from(exchange.public, heard)
        gossip, now = await self.kapnet.client.gossip_for(exchange.public), self.clock.steady()
        if gossip.agrees or gossip.progress != exchange.progress or self.kapnet.agreement.get(name):
            exchange.moved, exchange.progress = now, gossip.progress
        backoff = max(REPEAT_SECONDS, exchange.said_at - exchange.moved)
        interval = settings.gossip_seconds if gossip.agrees else min(settings.gossip_seconds, backoff)
        if (
            gossip.message != exchange.said
            or (heard is not None and gossip.doubted)
            or now - exchange.said_at >= interval
        ):
            exchange.said, exchange.said_at = gossip.message, now
            self._say(name, exchange, gossip.message, pool if settings.relays else None)
        return gossip.agrees

    def _say(self, name: str, exchange: _Exchange, message: Json, pool: Pool | None) -> None:
        if pool:
            tags, now = [["d", _topic(exchange.public)]], int(self.clock.now())
            pool.offer(name, [sign_event(self.key, APP_DATA, to_json(message), tags, now)])
        else:
            self.links.send(name, "gossip", message)

    def _report_agreement(self, name: str, agrees: bool, is_stalled: bool, trouble: str) -> None:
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
        """Wake each exchange when the braid grows. Only the daemon knows, since others may write to kapnet.sock."""
        mark = Mark()
        while True:
            with suppress(ZooError):  # Each exchange reports a failing daemon.
                mark = await self.kapnet.client.growth(mark)
                for exchange in self._exchanges.values():
                    exchange.bell.ring()
            await asyncio.sleep(PACE_SECONDS / 2)

    def _take_event(self, event: Event) -> None:
        for name, exchange in self._exchanges.items():
            is_for_us = (event["pubkey"], tag(event, "d")) == (exchange.public, _topic(self.key.public))
            if is_for_us and event["created_at"] >= exchange.heard_date:
                exchange.heard_date = min(event["created_at"], int(self.clock.now()))
                self._hear(name, parse_json(event["content"]))

    def _hear(self, name: str, untrusted_message: object) -> None:
        if exchange := self._exchanges.get(name):
            exchange.heard = untrusted_message
            exchange.bell.ring()

    def _repeat(self) -> None:
        """Have each message sent again, since a relay that has come back may have lost what it held."""
        for exchange in self._exchanges.values():
            exchange.said = None
            exchange.bell.ring()


def _topic(receiver: str) -> str:
    return f"zoo-kapnet/{receiver}"
