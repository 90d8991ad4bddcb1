"""Carries kapnetd's gossip to the peers that share the braid: on private relays if any are set, else by their links."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bridges.publish import APP_DATA
from bus.kapnet.braid import Mark
from identities.errors import ZooError
from identities.events import Event, sign_event, tag
from identities.pool import Pool
from identities.text import parse_json, to_json
from prime.part import Part
from prime.parts.kapnet import Kapnet
from prime.parts.links import Links
from prime.parts.nostr import Nostr, keep_pool
from prime.parts.peers import Peers
from prime.plans import Plan
from prime.settings.sections.kapnet import KapnetSettings
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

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


class Gossip(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._plan: Plan[_Setup] = Plan(zoo)
        self._talks: dict[str, _Talk] = {}

    def reload(self) -> None:
        """An outside daemon has gossip of its own."""
        settings = self.zoo.part(Kapnet).settings
        peers = {name: peer.public for name, peer in self.zoo.part(Peers).by_name.items() if peer.caps.kapnet}
        setup = _Setup(peers, settings, self.zoo.part(Nostr).settings.proxy)
        self._plan.set(setup if peers and not settings.socket else None)

    async def serve(self) -> None:
        with self.zoo.part(Links).gossip.listening(lambda letter: self._hear(*letter)):
            await self._plan.follow(self._gossip)

    async def _gossip(self, setup: _Setup) -> None:
        zoo = self.zoo
        self._talks = {name: _Talk(public, zoo.clock.steady()) for name, public in setup.peers.items()}
        pool = Pool(setup.settings.relays, setup.proxy, zoo.key, self._repeat)
        wanted = {"kinds": [APP_DATA], "authors": list(setup.peers.values()), "#d": [_topic(zoo.key.public)]}
        reading = pool.following("Kapnet's gossip", lambda: wanted, self._take_event)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(keep_pool(zoo, pool, [reading], "kapnet-relay:"))
                tasks.create_task(self._watch_braid())
                for name, talk in self._talks.items():
                    tasks.create_task(self._converse(name, talk, setup.settings, pool))
        finally:
            self._talks, zoo.part(Kapnet).agreement = {}, {}
            zoo.alerts.replace("diverged:", {})

    async def _converse(self, name: str, talk: _Talk, settings: KapnetSettings, pool: Pool) -> None:
        while True:
            agrees, trouble = False, ""
            try:
                agrees = await self._take_turn(name, talk, settings, pool)
            except ZooError as error:
                trouble = f" ({error})"
                log.warning("gossip with %s failed: %s", name, error)
            self._judge(name, agrees, self.zoo.clock.steady() - talk.moved > settings.diverged_seconds, trouble)
            await asyncio.sleep(PACE_SECONDS)
            await talk.bell.wait(settings.gossip_seconds if agrees else min(NAG_SECONDS, settings.diverged_seconds))

    async def _take_turn(self, name: str, talk: _Talk, settings: KapnetSettings, pool: Pool) -> bool:
        daemon, heard, talk.heard = self.zoo.part(Kapnet).daemon, talk.heard, None
        if heard is not None:
            await daemon.gossip_from(talk.public, heard)
        standing, now = await daemon.gossip_for(talk.public), self.zoo.clock.steady()
        if standing.agrees or standing.progress != talk.progress or self.zoo.part(Kapnet).agreement.get(name):
            talk.moved, talk.progress = now, standing.progress
        nag = max(NAG_SECONDS, talk.said_at - talk.moved)
        patience = settings.gossip_seconds if standing.agrees else min(settings.gossip_seconds, nag)
        if standing.message != talk.said or (heard is not None and standing.doubted) or now - talk.said_at >= patience:
            talk.said, talk.said_at = standing.message, now
            self._say(name, talk, standing.message, pool if settings.relays else None)
        return standing.agrees

    def _say(self, name: str, talk: _Talk, message: dict[str, Any], pool: Pool | None) -> None:
        if pool:
            tags, now = [["d", _topic(talk.public)]], int(self.zoo.clock.now())
            pool.offer(name, [sign_event(self.zoo.key, APP_DATA, to_json(message), tags, now)])
        else:
            self.zoo.part(Links).post(name, "gossip", message)

    def _judge(self, name: str, agrees: bool, is_stalled: bool, trouble: str) -> None:
        agreement = self.zoo.part(Kapnet).agreement
        if agreement.get(name) != agrees:
            agreement[name] = agrees
            self.zoo.events.changed.publish(None)
        if is_stalled and not agrees:
            text = f"The braids of this Zoo and of {name} stay diverged{trouble}. Check that {name} runs, shares"
            self.zoo.alerts.hold(f"diverged:{name}", f"{text} its braid with this Zoo, and has the same kapnet.relays.")
        elif agrees:
            self.zoo.alerts.clear(f"diverged:{name}")

    async def _watch_braid(self) -> None:
        """Others may write to kapnet.sock, so it is the daemon that says when the braid has grown."""
        mark = Mark()
        while True:
            with suppress(ZooError):  # Each conversation reports a failing daemon.
                mark = await self.zoo.part(Kapnet).daemon.growth(mark)
                for talk in self._talks.values():
                    talk.bell.ring()
            await asyncio.sleep(PACE_SECONDS / 2)

    def _take_event(self, event: Event) -> None:
        for name, talk in self._talks.items():
            is_for_us = (event["pubkey"], tag(event, "d")) == (talk.public, _topic(self.zoo.key.public))
            if is_for_us and event["created_at"] >= talk.heard_date:
                talk.heard_date = min(event["created_at"], int(self.zoo.clock.now()))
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
