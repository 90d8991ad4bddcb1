"""Offers the outbox to each relay, and records the verdicts."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from bridges.host.alerts import Alerts
from bridges.host.api import Config, Keys, Roster
from bridges.host.events import Events, Topic
from bridges.nostr import relay as wire
from bridges.nostr.cures import cure_for
from bridges.nostr.outbox import DMS, INTRODUCTIONS, Outbox
from bridges.nostr.pool import Pool, refusal
from bridges.nostr.relay import RATE_LIMITED, Closed, Dropped, Filter, Relay, RelayVerdict, prefix_of
from bus.labels import outside
from identities.keys import Key
from identities.nostr.events import Event
from zoolib.aio import Bell
from zoolib.backoff import nth
from zoolib.database import Database
from zoolib.errors import ZooError
from zoolib.text import one_line

MAX_SILENCES = 5
REST_SECONDS = 180  # Before each introduction, at a relay that limits the rate. khatru allows two events in this time.
YIELDING = ["client", "zoo"]  # A replaceable event with this tag never takes the place of one without it.


@dataclass(eq=False)
class RelaySender:
    outbox: Outbox
    queued: Topic[None]
    roster: Config[Roster]
    db: Database
    events: Events
    alerts: Alerts
    keys: Keys

    def __post_init__(self) -> None:
        self._silences = Counter[tuple[str, str]]()  # Some relays hang up on an event instead of refusing it.

    async def serve(self, pool: Pool, receiver: str | None, relay: Relay) -> None:
        """Offer each due event to a relay, or just the DMs to `receiver`, for as long as one connection lasts.

        Once the relay has limited the rate, introductions trickle, which leaves most of its allowance to replies.
        """
        bell, limits, is_limiting, rest_until = Bell(), 0, False, 0.0
        with self.queued.listening(bell.ring):
            while True:
                rest = rest_until - time.monotonic()
                if not (due := self.outbox.due(relay.url, receiver=receiver, introductions=rest <= 0)):
                    pool.note(relay.url, "rate", None)
                    await bell.wait(rest if rest > 0 else None)
                    continue
                await self.db.synced()  # What the world has seen must be on the disk.
                limit = await self._attempt(pool, relay, *due)
                if is_limiting := is_limiting or bool(limit):
                    rest_until = time.monotonic() + REST_SECONDS
                if limit and due[1]["kind"] not in INTRODUCTIONS:
                    pool.note(relay.url, "rate", refusal(relay, "holds up DMs and posts", limit))
                    await asyncio.sleep(nth(wire.PAUSES, limits))
                    limits += 1
                else:
                    pool.note(relay.url, "rate", None)
                    limits = 0

    async def _attempt(self, pool: Pool, relay: Relay, author: str, event: Event) -> str:
        """Offer an event once. If it is still due because of a rate limit, give the relay's words."""
        self._silences[attempt := (relay.url, event["id"])] += 1
        verdict: RelayVerdict | None = RelayVerdict(False, f"it hung up or stayed silent {MAX_SILENCES} times")
        if self._silences[attempt] <= MAX_SILENCES:
            verdict = await self._deliver(pool, relay, author, event)
        del self._silences[attempt]
        if verdict is None:
            self.outbox.withdraw(event["id"])
        elif not verdict.accepted and prefix_of(verdict.reason) == RATE_LIMITED:
            return verdict.reason
        else:
            self._settle(relay, author, event, verdict)
        self.events.delivery.publish(None)
        self.events.changed.publish(None)
        return ""

    async def _deliver(self, pool: Pool, relay: Relay, author: str, event: Event) -> RelayVerdict | None:
        """Send an event, or give None if it yields to one that the relay holds.

        A relay that was added after a first profile was signed may hold the key's real one.
        """
        same_slot: Filter = {"kinds": [event["kind"]], "authors": [event["pubkey"]], "limit": 1}
        try:
            held = await relay.fetch(same_slot) if YIELDING in event["tags"] else []
        except Closed as error:
            return RelayVerdict(False, f"{error} (asked for what this would replace)")
        if any(YIELDING not in old["tags"] for old in held):
            return None
        verdict = await relay.publish(event)
        wants_author = relay.challenged.is_set() and prefix_of(verdict.reason) in ("auth-required", "restricted")
        if wants_author and not verdict.accepted and (key := self._shown_key(author, event)):
            with suppress(Dropped):
                async with pool.dialer.connect(relay.url, key) as authors:
                    verdict = await authors.publish(event)
        return verdict

    def _shown_key(self, author: str, event: Event) -> Key | None:
        """Give the soul's key to authenticate with, but only if the event shows it anyway."""
        with suppress(ZooError):
            if author in self.roster().souls and self.keys.of(author).public == event["pubkey"]:
                return self.keys.of(author)
        return None

    def _settle(self, relay: Relay, author: str, event: Event, verdict: RelayVerdict) -> None:
        self.outbox.settle(event["id"], relay.url, *verdict)
        if not verdict.accepted:
            what = "a DM" if event["kind"] in DMS else "an event"
            text = f"{relay.url} refused {what} of {author} (kind {event['kind']}): {one_line(verdict.reason, 150)}."
            text += f" {cure_for(relay, verdict.reason)} `zoo nostr retry` offers it again."
            self.alerts.hold(f"refused:{relay.url}", text, seconds=86400, labels=outside(relay.url))
