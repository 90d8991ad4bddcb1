"""Runs the Zoo's relays: what souls publish goes out through the outbox, and DMs come in."""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bridges.declare import Verdict
from bridges.host.alerts import Alerts
from bridges.host.api import Config, Keys, Roster, Signals, Souls
from bridges.host.events import Events, Topic
from bridges.host.plans import Plan
from bridges.host.service import Service
from bridges.host.status import Report
from bridges.nostr.api import NostrApi, Receipt
from bridges.nostr.capability import APP_DATA, EventPublisher
from bridges.nostr.cures import OWN_KEY
from bridges.nostr.dial import Dialer
from bridges.nostr.forwarder import DmForwarder
from bridges.nostr.outbox import Outbox
from bridges.nostr.pool import Job, Pool, keep_pool
from bridges.nostr.reader import DmReader
from bridges.nostr.relay import Relay
from bridges.nostr.sender import RelaySender
from bridges.nostr.settings import NostrSettings
from bridges.run import Run
from bus.signal import PRIME
from identities.keys import Key
from identities.nostr import dm, nip19
from identities.nostr.events import Event, sign_event
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import ZooError
from zoolib.text import to_json


@dataclass(frozen=True)
class _Setup:
    relays: tuple[str, ...]
    proxy: str
    dm: str
    correspondents: frozenset[str]  # Whose DMs are read.
    souls: frozenset[str]  # The keys, besides Prime's, at which DMs are received.
    operator: str


@dataclass(eq=False)
class NostrService(Service, NostrApi, EventPublisher):
    settings: Config[NostrSettings]
    roster: Config[Roster]
    db: Database
    clock: Clock
    events: Events
    alerts: Alerts
    key: Key
    keys: Keys
    router: Signals
    souls: Souls
    peer_npubs: Config[Sequence[str]]  # Of the Zoos whose DMs are read.

    def __post_init__(self) -> None:
        self.outbox = Outbox(self.db, self.clock)
        self.pool = self._no_pool()
        self.messages: Topic[dm.Message] = Topic()  # From the operator and from peers only.
        self.reconnected: Topic[str] = Topic()
        self.soul_at: dict[str, str] = {}  # By public key. Of souls that share one, the first.
        self._forwarder: DmForwarder | None = None
        self._queued: Topic[None] = Topic()
        self._plan: Plan[_Setup] = Plan(self.events, self.souls)

    def configure(self) -> None:
        settings, self.soul_at = self.settings(), {}
        if settings.operator:
            for soul in self.roster().fleet:
                with suppress(ZooError):  # A damaged key has its own alert.
                    self.soul_at.setdefault(self.keys.of(soul).public, soul)
        names = [settings.operator, *self.peer_npubs()]
        correspondents = frozenset(nip19.parse_public(name) for name in names if name)
        relays, souls = tuple(settings.relays), frozenset(self.soul_at)
        setup = _Setup(relays, settings.proxy, settings.dm, correspondents, souls, settings.operator)
        if self._plan.set(setup if setup.relays else None):
            self.pool = self._no_pool()  # Nobody starts on a pool that is about to close.

    def commit(self) -> None:
        self.alerts.replace("nostr-operator:", {"own": OWN_KEY} if self.settings().operator == self.key.npub else {})

    async def serve(self) -> None:
        await self._plan.follow(self._connect)

    def report(self) -> Report:
        return {"nostr": {"unsent": self.outbox.count_unsent(), "relays": self.pool.report()}}

    async def prune(self, before: float) -> None:
        self.outbox.prune(before)

    def key_of(self, author: str) -> Key:
        return self.key if author == PRIME else self.keys.of(author)

    def queue(self, author: str, event: Event, *, once: str | None = None, slot: str | None = None) -> str:
        id = self.outbox.add(author, event, once=once, slot=slot)
        self.db.after_commit(lambda: self._queued.publish(None))
        self.db.after_commit(self._changed)
        return id

    async def post(self, run: Run, kind: int, text: str, topic: str) -> Receipt:
        """Sign a post and put it in the outbox.

        A run that is tried again keeps its thread, so the same post in the same thread is the same event.
        """
        key = self.key_of(run.soul)
        tags = [["d", f"zoo/{topic}"]] if kind == APP_DATA else []
        slot = f"{key.public}:{kind}:{topic}" if tags else None
        event = sign_event(key, kind, text, tags, self.outbox.date_for(slot))
        with self.db.transaction():
            is_new = self.outbox.first_with(once := fingerprint(run, kind, tags, text)) is None
            id = self.queue(run.soul, event, once=once, slot=slot)
            if is_new:
                self.router.report_post(run, {"text": text, "kind": kind, "event": id})
        return {**await self.receipt(), "id": id, "note": nip19.note(id)}

    async def receipt(self) -> Receipt:
        await self.db.synced()
        return {"status": "queued" if self.settings().relays else "queued until a relay is set in nostr.relays"}

    def verdict(self, event_ids: Sequence[str]) -> Verdict:
        """Say how far these events have come. One relay's yes is enough, and a refusal needs the no of each."""
        events = list(filter(None, map(self.outbox.get, event_ids)))
        if not events or len(events) < len(event_ids):
            return Verdict("failed", "It left the outbox unsent, since a newer event took its place.")
        unsent = [event for event in events if not event["sent"]]
        for event in unsent:
            refusals, is_open = event["refused_by"], self._forwarder and self._forwarder.may_yet_deliver(event)
            if refusals and refusals.keys() >= set(self.settings().relays) and not is_open:
                said = "; ".join(f"{relay} refused it: {reason}" for relay, reason in refusals.items())
                return Verdict("refused", f"{said}. `zoo nostr retry` offers it again.")
        return self.waiting() if unsent else Verdict("done")

    def waiting(self) -> Verdict:
        """Say why an event has not gone out yet."""
        if not self.settings().relays:
            return Verdict("queued", "No relay is set, so nothing was sent. It goes out once nostr.relays names one.")
        return Verdict("queued", "No relay has taken it yet; see `zoo nostr status`.", bool(self.pool.connected))

    async def nostr_retry(self) -> int:
        events = self.outbox.retry_refused()
        self.alerts.replace("refused:", {})
        self._queued.publish(None)
        self.events.delivery.publish(None)
        return events

    async def _connect(self, setup: _Setup) -> None:
        pool = self.pool = Pool(setup.relays, Dialer(setup.proxy), self.key, self._changed)
        sender = RelaySender(self.outbox, self._queued, self.roster, self.db, self.events, self.alerts, self.keys)
        self._forwarder = DmForwarder(self.settings(), self.clock, self.alerts, self.key, pool, sender)
        jobs: list[Job] = [self._announce, partial(sender.serve, pool, None)]
        if setup.correspondents:
            souls = {soul: self.key_of(soul) for soul in self.soul_at.values()}
            reader = DmReader(pool, self.clock, self.key, souls, setup.correspondents, setup.dm, self.messages)
            jobs += reader.jobs()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(keep_pool(self.alerts, pool, jobs, "relay:"))
                tasks.create_task(self._forwarder.run(self.reconnected))
        finally:
            self.pool, self._forwarder = self._no_pool(), None
            self._changed()

    async def _announce(self, relay: Relay) -> None:
        self.reconnected.publish(relay.url)

    def _no_pool(self) -> Pool:
        return Pool([], Dialer(), self.key, self._changed)

    def _changed(self) -> None:
        self.events.changed.publish(None)


def fingerprint(run: Run, *content: object) -> str:
    return hashlib.sha256(to_json([run.soul, run.thread, *content]).encode()).hexdigest()
