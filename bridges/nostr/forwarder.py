"""Takes each DM to its receiver's own relays too, since a client looks for DMs only there (NIP-17)."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial

from bridges.host.alerts import Alerts
from bridges.host.events import Topic
from bridges.nostr.cures import NO_LIST, cure_for_dialing
from bridges.nostr.outbox import DMS, SPREAD_SECONDS, OutboxEntry
from bridges.nostr.pool import Pool, keep_pool
from bridges.nostr.relay_lists import dialer_for, find_dm_relays
from bridges.nostr.sender import RelaySender
from bridges.nostr.settings import NostrSettings
from bus.labels import outside
from identities.keys import Key
from identities.nostr import nip19
from identities.nostr.events import tag
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.errors import ZooError

MAX_RECEIVERS = 8  # Whose lists are looked up at once, and whose relays are connected at once.
LINGER_SECONDS = 600  # How long connections are kept after a DM, and a list is taken to be current.
RETRY_SECONDS = 20
UNLISTED = "dm-list:none"  # The cause of the alert that the operator's list cannot be found.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Inbox:
    listed: list[str]
    urls: tuple[str, ...]  # Those to dial: not in the settings, and not against the address rules.
    checked: float
    reconnections: int  # Their count when the look-up began.


@dataclass(eq=False)
class DmForwarder:
    settings: NostrSettings
    clock: Clock
    alerts: Alerts
    key: Key
    pool: Pool  # Of the relays in the settings, which are asked for the lists.
    sender: RelaySender

    def __post_init__(self) -> None:
        self._operator = self.settings.operator and nip19.parse_public(self.settings.operator)
        self._inboxes: dict[str, _Inbox] = {}
        self._visits: dict[tuple[str, tuple[str, ...]], asyncio.Task[None]] = {}
        self._bell, self._reconnections = Bell(), 0

    async def run(self, reconnected: Topic[str]) -> None:
        try:
            with self.sender.queued.listening(self._bell.ring), reconnected.listening(self._outdate):
                async with asyncio.TaskGroup() as tasks:
                    while True:
                        latest = self.sender.outbox.receivers()
                        receivers = sorted(latest, key=lambda public: public != self._operator)
                        self._inboxes = {public: inbox for public, inbox in self._inboxes.items() if public in latest}
                        stale = [public for public in receivers if self._is_stale(public, latest[public])]
                        await asyncio.gather(*map(self._look_up, stale[:MAX_RECEIVERS]))
                        await self._keep_visits(tasks, self._to_visit(receivers, latest))
                        await self._bell.wait(RETRY_SECONDS if latest else None)
        finally:
            self.alerts.replace("dm-list:", {})

    def may_yet_deliver(self, entry: OutboxEntry) -> bool:
        """Say whether a relay of a DM's receiver has still to give its verdict, or has still to be looked up."""
        public = tag(entry["event"], "p") or ""
        if entry["kind"] not in DMS or entry["queued"] <= self.clock.now() - SPREAD_SECONDS:
            return False
        inbox = self._inboxes.get(public)
        return not inbox or inbox.checked < entry["queued"] or not set(inbox.urls) <= set(entry["refused_by"])

    def _outdate(self, _: object) -> None:
        """Look the lists up again, since the relay that is back may be the one that holds them."""
        self._reconnections += 1
        self._bell.ring()

    def _is_stale(self, public: str, latest_dm: float) -> bool:
        inbox = self._inboxes.get(public)
        if inbox is None or inbox.checked < latest_dm or inbox.reconnections < self._reconnections:
            return True
        is_watched = public == self._operator or (public, inbox.urls) in self._visits
        return is_watched and inbox.checked < self.clock.now() - LINGER_SECONDS

    async def _look_up(self, public: str) -> None:
        now, dialer, known = self.clock.now(), dialer_for(public, self.settings), self._inboxes.get(public)
        reconnections, asks_all = self._reconnections, len(self.pool.connected) == len(self.settings.relays)
        try:
            urls = await find_dm_relays(public, partial(self.pool.fetch, everywhere=False), dialer)
        except ZooError as error:
            log.info("the DM relays of %s are not known yet: %s", nip19.npub(public), error)
            return
        urls = urls or (known.listed if known else [])  # The relay that holds the list may be away.
        usable = [url for url in urls if url in self.settings.relays or not dialer.objection(url)]
        others = tuple(url for url in usable if url not in self.settings.relays)
        self._inboxes[public] = _Inbox(urls, others, now, reconnections)
        self.sender.events.delivery.publish(None)  # A refusal may now be final.
        if public == self._operator and urls:
            self.alerts.clear(UNLISTED)
        elif public == self._operator and asks_all:
            self.alerts.hold(UNLISTED, f"DMs may not reach you: {NO_LIST}.")
        cause = f"dm-list:{nip19.npub(public)}"
        if urls and not usable:
            who = "you" if public == self._operator else nip19.npub(public)
            url, cure = urls[0], cure_for_dialing(urls[0], dialer)
            text = f"DMs to {who} cannot go to the relay {url}: {dialer.objection(url)}. {cure}"
            self.alerts.hold(cause, text, seconds=86400, labels=outside(url))
        else:
            self.alerts.clear(cause)

    def _to_visit(self, receivers: list[str], latest: dict[str, float]) -> list[tuple[str, tuple[str, ...]]]:
        """Choose whose relays to be connected to.

        The operator's each get every DM, and are kept during a conversation. For others one that takes it is enough,
        since many a list names a dead relay, which would hold its receiver's place for a day.
        """
        outbox, is_talking = self.sender.outbox, latest.get(self._operator, 0) > self.clock.now() - LINGER_SECONDS
        visits = []
        for public in receivers:
            urls = self._inboxes[public].urls if public in self._inboxes else ()
            if public == self._operator:
                is_wanted = any(is_talking or outbox.due(url, receiver=public) for url in urls)
            else:
                is_wanted = any(outbox.due(url, receiver=public, unless_at=urls) for url in urls)
            if is_wanted:
                visits.append((public, urls))
        return visits[:MAX_RECEIVERS]

    async def _keep_visits(self, tasks: asyncio.TaskGroup, wanted: list[tuple[str, tuple[str, ...]]]) -> None:
        for visit in self._visits.keys() - wanted:
            (task := self._visits.pop(visit)).cancel()
            await asyncio.wait([task])  # Its alerts are cleared before another visit raises the same.
        for visit in wanted:
            if visit not in self._visits:
                self._visits[visit] = tasks.create_task(self._visit(*visit))

    async def _visit(self, public: str, urls: tuple[str, ...]) -> None:
        """Send to a receiver's relays. A stranger's are not shown Prime's key, which a gift wrap hides."""
        key = self.key if public == self._operator else Key.generate()
        pool = Pool(urls, dialer_for(public, self.settings), key, lambda: None)
        await keep_pool(self.alerts, pool, [partial(self.sender.serve, pool, public)], f"dm-relay:{public[:8]}:")
