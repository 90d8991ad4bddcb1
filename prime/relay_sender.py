"""Offers the outbox to each relay, and records the verdicts."""

from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from bus.outbox import Outbox
from identities.errors import ZooError
from identities.events import Event
from identities.keys import Key
from identities.relay import Closed, Relay, Verdict
from prime.events import Topic
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

MAX_SILENCES = 5
YIELDING = ["client", "zoo"]  # A replaceable event with this tag never takes the place of one without it.


class RelaySender:
    def __init__(self, zoo: "Zoo", outbox: Outbox, queued: Topic[None], reconnected: Topic[str]) -> None:
        self._zoo, self._outbox, self._queued, self._reconnected = zoo, outbox, queued, reconnected
        self._silences = Counter[tuple[str, str]]()  # Some relays hang up on an event instead of refusing it.

    async def serve(self, relay: Relay) -> None:
        """For as long as one connection lasts."""
        bell = Bell()
        self._reconnected.publish(relay.url)
        with self._queued.listening(bell.ring):
            while True:
                due = self._outbox.due(relay.url)
                await (self._zoo.db.synced() if due else bell.wait())  # What the world has seen must be on the disk.
                for author, event in due:
                    await self._attempt(relay, author, event)

    async def _attempt(self, relay: Relay, author: str, event: Event) -> None:
        self._silences[attempt := (relay.url, event["id"])] += 1
        if self._silences[attempt] <= MAX_SILENCES:
            await self._deliver(relay, author, event)
        else:
            self._settle(relay.url, author, event, Verdict(False, f"it hung up or stayed silent {MAX_SILENCES} times"))
        del self._silences[attempt]

    async def _deliver(self, relay: Relay, author: str, event: Event) -> None:
        """A relay that was added after a first profile was signed may hold the key's real one."""
        same_slot = {"kinds": [event["kind"]], "authors": [event["pubkey"]], "limit": 1}
        try:
            held = await relay.fetch(same_slot, [self._zoo.key]) if YIELDING in event["tags"] else []
        except Closed as error:
            self._settle(relay.url, author, event, Verdict(False, f"it hides what this would replace ({error})"))
            return
        if any(YIELDING not in old["tags"] for old in held):
            self._outbox.withdraw(event["id"])
            self._zoo.events.delivery.publish(None)
        else:
            self._settle(relay.url, author, event, await relay.publish(event, self._credentials(author, event)))

    def _credentials(self, author: str, event: Event) -> list[Key]:
        """The author's key is shown only where the event shows it anyway."""
        with suppress(ZooError):
            if author in self._zoo.settings.souls and self._zoo.key_of(author).public == event["pubkey"]:
                return [self._zoo.key, self._zoo.key_of(author)]
        return [self._zoo.key]

    def _settle(self, url: str, author: str, event: Event, verdict: Verdict) -> None:
        self._outbox.settle(event["id"], url, *verdict)
        if not verdict.accepted:
            text = f"{url} refused an event of {author} (kind {event['kind']}): {verdict.reason}."
            self._zoo.alerts.hold(f"refused:{url}", f"{text} `zoo nostr retry` offers it again.", seconds=86400)
        self._zoo.events.delivery.publish(None)
        self._zoo.events.changed.publish(None)
