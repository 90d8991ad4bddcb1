"""Delivers the actors' activities: at least once, in order for each inbox, and across restarts."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from bridges.activitypub.capability import ActivityPub
from bridges.activitypub.documents import in_context, is_transient
from bridges.activitypub.store import Delivery, FediverseStore
from bridges.activitypub.vocabulary import Activity
from bridges.authority.audit import Audit
from bridges.host.api import Souls
from bridges.host.events import Events
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, ZooError
from zoolib.text import to_json

AT_ONCE = 8
RETRY_SECONDS = (1, 10, 60, 300, 1800, 7200, *[21_600] * 8)

Send = Callable[[Delivery], Awaitable[int]]  # Makes one request, and gives its HTTP status.


@dataclass(eq=False)
class Deliveries:
    db: Database
    clock: Clock
    events: Events
    audit: Audit
    souls: Souls
    store: FediverseStore

    def __post_init__(self) -> None:
        self._bell = Bell()

    def enqueue(self, soul: str, inboxes: Iterable[str], activity: Activity, post: str | None = None) -> None:
        self.store.enqueue(soul, inboxes, to_json(in_context(activity)), post)
        self.db.after_commit(self._bell.ring)

    async def serve(self, send: Send) -> None:
        """Send what is due. A paused Zoo sends nothing, since it may be a restored copy of one that still runs."""
        busy: set[str] = set()  # Inboxes.
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self.events.until(lambda: not self.souls.paused)
                now = self.clock.now()
                heads = [head for head in self.store.next_deliveries(2 * AT_ONCE) if head["inbox"] not in busy]
                for delivery in [head for head in heads if head["due"] <= now][: AT_ONCE - len(busy)]:
                    busy.add(delivery["inbox"])
                    tasks.create_task(self._attempt(delivery, send, busy))
                await self._bell.wait(min((head["due"] - now for head in heads if head["due"] > now), default=None))

    async def _attempt(self, delivery: Delivery, send: Send, busy: set[str]) -> None:
        try:
            await self.db.synced()
            self._check_status(delivery["inbox"], await send(delivery))
        except Denied as refusal:
            self._finish(delivery, "failed", str(refusal))
        except ZooError as error:
            self._retry(delivery, str(error))
        else:
            self._finish(delivery, "call", "delivered")
        finally:
            busy.remove(delivery["inbox"])
            self._bell.ring()
            self.events.delivery.publish(None)

    def _check_status(self, inbox: str, status: int) -> None:
        """Raise `Denied` for a final refusal, and `ZooError` for one that may pass.

        A 401 may pass: it is what a server says that could not fetch our key just then.
        """
        if status == 410:
            self.store.drop_followers_at(inbox)
        if not 200 <= status < 300:
            error = ZooError if status == 401 or is_transient(status) else Denied
            raise error(f"{inbox} answered HTTP {status}")

    def _retry(self, delivery: Delivery, why: str) -> None:
        """Try again later. After the last try, drop all that waits for that inbox, or its queue would only grow."""
        attempts = delivery["attempts"]
        if attempts < len(RETRY_SECONDS):
            self.store.postpone(delivery, self.clock.now() + RETRY_SECONDS[attempts], why)
            return
        with self.db.transaction():
            dropped = self.store.deliveries_to(delivery["inbox"])
            for each in dropped:
                self.store.settle(each, why)
            self._finish(delivery, "failed", f"{len(dropped)} given up after {attempts + 1} tries: {why}")

    def _finish(self, delivery: Delivery, event: str, note: str) -> None:
        with self.db.transaction():
            self.store.settle(delivery, note if event == "failed" else None)
            self.audit.record(delivery["soul"], event, ActivityPub.key, "deliver", f"{delivery['inbox']}: {note}")
