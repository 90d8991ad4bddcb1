"""Delivers what the actors owe: at least once, in order for each inbox, and across restarts."""

import asyncio

from bridges.activitypub.capability import ActivityPub
from bridges.activitypub.instance import Instance
from bridges.activitypub.remote import is_passing
from zoolib.database import Row
from zoolib.errors import Denied, ZooError

AT_ONCE = 8
RETRY_SECONDS = (1, 10, 60, 300, 1800, 7200, *[21_600] * 8)


class Deliveries:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._busy: set[str] = set()  # Inboxes.

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._instance.events.until(self._may_post, None)
                now = self._instance.clock.now()
                heads = [
                    row for row in self._instance.store.next_deliveries(2 * AT_ONCE) if row["inbox"] not in self._busy
                ]
                for delivery in [row for row in heads if row["due"] <= now][: AT_ONCE - len(self._busy)]:
                    self._busy.add(delivery["inbox"])
                    tasks.create_task(self._attempt(delivery))
                await self._instance.owing.wait(
                    min((row["due"] - now for row in heads if row["due"] > now), default=None)
                )

    def _may_post(self) -> bool:
        """A paused Zoo may be a restored copy of one that still runs."""
        return not self._instance.souls.paused

    async def _attempt(self, delivery: Row) -> None:
        try:
            await self._post(delivery)
        except Denied as refusal:
            self._finish(delivery, "failed", str(refusal))
        except ZooError as error:
            self._retry(delivery, str(error))
        else:
            self._finish(delivery, "call", "delivered")
        finally:
            self._busy.remove(delivery["inbox"])
            self._instance.owing.ring()
            self._instance.events.delivery.publish(None)

    async def _post(self, delivery: Row) -> None:
        """`Denied` is final. A 401 is not: it is what a server says that could not fetch our key just then."""
        instance, soul, inbox = self._instance, delivery["soul"], delivery["inbox"]
        if soul not in instance.signers or instance.settings.blocks(inbox):
            raise Denied("the soul is an actor no more, or the inbox is blocked")
        await self._instance.db.synced()
        status = await instance.servers.post(inbox, delivery["body"].encode(), instance.signers[soul])
        if status == 410:
            self._instance.db.run("DELETE FROM ap_followers WHERE inbox = ?", inbox)
        if not 200 <= status < 300:
            raise (ZooError if status == 401 or is_passing(status) else Denied)(f"{inbox} answered HTTP {status}")

    def _retry(self, delivery: Row, why: str) -> None:
        """An inbox that stays dead takes all that waits for it along, or that queue would only grow."""
        db, attempts = self._instance.db, delivery["attempts"]
        if attempts < len(RETRY_SECONDS):
            sql = "UPDATE ap_deliveries SET attempts = attempts + 1, due = ?, error = ? WHERE id = ?"
            db.run(sql, self._instance.clock.now() + RETRY_SECONDS[attempts], why, delivery["id"])
        else:
            with db.transaction():
                for owed in (dropped := self._instance.store.owed_to(delivery["inbox"])):
                    self._instance.store.settle(owed, why)
                self._finish(delivery, "failed", f"{len(dropped)} given up after {attempts + 1} tries: {why}")

    def _finish(self, delivery: Row, event: str, note: str) -> None:
        with self._instance.db.transaction():
            self._instance.store.settle(delivery, note if event == "failed" else None)
            self._instance.audit.record(
                delivery["soul"], event, ActivityPub.key, "deliver", f"{delivery['inbox']}: {note}"
            )
