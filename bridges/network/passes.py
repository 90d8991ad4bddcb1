"""The requests that the operator has approved, and that their task has not made again yet."""

import hashlib
import json

from bridges.host.messages import Json
from bridges.run import Run
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import Denied

LIFETIME_SECONDS = 24 * 3600

SCHEMA = Schema(
    "network",
    [
        """
        CREATE TABLE network_passes (
            id INTEGER PRIMARY KEY AUTOINCREMENT, soul TEXT NOT NULL, thread TEXT NOT NULL, request TEXT NOT NULL,
            expires REAL NOT NULL)
        """
    ],
)


class Passes:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        db.migrate(SCHEMA)

    def give(self, run: Run, request: Json) -> None:
        expires = self._clock.now() + LIFETIME_SECONDS
        self._db.insert("network_passes", soul=run.soul, thread=run.thread, request=_digest(request), expires=expires)

    def find(self, run: Run, request: Json) -> int | None:
        sql = "SELECT id FROM network_passes WHERE soul = ? AND thread = ? AND request = ? AND expires > ?"
        found: int | None = self._db.value(sql, run.soul, run.thread, _digest(request), self._clock.now())
        return found

    async def spend(self, id: int) -> None:
        """Use a pass up, so that not even a power cut gives it back."""
        if not self._db.run("DELETE FROM network_passes WHERE id = ?", id).rowcount:
            raise Denied("the approval of this request has just been used by another like it")
        await self._db.synced()

    def prune(self) -> None:
        self._db.run("DELETE FROM network_passes WHERE expires <= ?", self._clock.now())


def _digest(request: Json) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
