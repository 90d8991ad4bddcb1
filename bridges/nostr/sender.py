"""Offers the outbox to each relay, and records the verdicts."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from bridges.host.alerts import Alerts
from bridges.host.api import Config, Keys, Roster
from bridges.host.events import Events, Topic
from bridges.nostr.outbox import Outbox
from bridges.nostr.relay import Closed, Filter, Relay, RelayVerdict
from bus.labels import outside
from identities.keys import Key
from identities.nostr.events import Event
from zoolib.aio import Bell
from zoolib.database import Database
from zoolib.errors import ZooError

MAX_SILENCES = 5
YIELDING = ["client", "zoo"]  # A replaceable event with this tag never takes the place of one without it.


@dataclass(eq=False)
class RelaySender:
    outbox: Outbox
    queued: Topic[None]
    reconnected: Topic[str]
    roster: Config[Roster]
    db: Database
    events: Events
    alerts: Alerts
    key: Key
    keys: Keys

    def __post_init__(self) -> None:
        self._silences = Counter[tuple[str, str]]()  # Some relays hang up on an event instead of refusing it.

    async def serve(self, relay: Relay) -> None:
        """Offer each due event to a relay, for as long as one connection lasts."""
        bell = Bell()
        self.reconnected.publish(relay.url)
        with self.queued.listening(bell.ring):
            while True:
                due = self.outbox.due(relay.url)
                await (self.db.synced() if due else bell.wait())  # What the world has seen must be on the disk.
                for author, event in due:
                    await self._attempt(relay, author, event)

    async def _attempt(self, relay: Relay, author: str, event: Event) -> None:
        self._silences[attempt := (relay.url, event["id"])] += 1
        if self._silences[attempt] <= MAX_SILENCES:
            await self._deliver(relay, author, event)
        else:
            self._settle(
                relay.url, author, event, RelayVerdict(False, f"it hung up or stayed silent {MAX_SILENCES} times")
            )
        del self._silences[attempt]

    async def _deliver(self, relay: Relay, author: str, event: Event) -> None:
        """Send an event, unless it yields to one that the relay holds.

        A relay that was added after a first profile was signed may hold the key's real one.
        """
        same_slot: Filter = {"kinds": [event["kind"]], "authors": [event["pubkey"]], "limit": 1}
        try:
            held = await relay.fetch(same_slot, [self.key]) if YIELDING in event["tags"] else []
        except Closed as error:
            self._settle(relay.url, author, event, RelayVerdict(False, f"it hides what this would replace ({error})"))
            return
        if any(YIELDING not in old["tags"] for old in held):
            self.outbox.withdraw(event["id"])
            self.events.delivery.publish(None)
        else:
            self._settle(relay.url, author, event, await relay.publish(event, self._credentials(author, event)))

    def _credentials(self, author: str, event: Event) -> list[Key]:
        """Give the keys to authenticate with. The author's is among them only if the event shows it anyway."""
        with suppress(ZooError):
            if author in self.roster().souls and self.keys.of(author).public == event["pubkey"]:
                return [self.key, self.keys.of(author)]
        return [self.key]

    def _settle(self, url: str, author: str, event: Event, verdict: RelayVerdict) -> None:
        self.outbox.settle(event["id"], url, *verdict)
        if not verdict.accepted:
            text = f"{url} refused an event of {author} (kind {event['kind']}): {verdict.reason}."
            text += " `zoo nostr retry` offers it again."
            self.alerts.hold(f"refused:{url}", text, seconds=86400, labels=outside(url))
        self.events.delivery.publish(None)
        self.events.changed.publish(None)
