"""Stores signed events until relays have taken them. An event is signed once, so every retry bears the same id."""

import json
from collections.abc import Sequence
from typing import Literal, TypedDict

from identities.nostr.dm import DM_RELAYS, GIFT_WRAP, OLD_DM, RELAYS
from identities.nostr.events import Event
from zoolib.clock import Clock
from zoolib.database import Database, Row, Schema
from zoolib.errors import Busy
from zoolib.text import one_line, to_json

MAX_WAITING = 1000  # For each author.
SPREAD_SECONDS = 86400  # How long an event that one relay has taken is still offered to the others.
_ON_OFFER = "(sent IS NULL OR sent > ? OR slot IS NOT NULL)"
DMS = (OLD_DM, GIFT_WRAP)
INTRODUCTIONS = (0, RELAYS, DM_RELAYS)  # A key's profile, and its lists of relays.
_RECENT_DM = f"kind IN {DMS} AND coalesce(sent, queued) > ?1"
_RECEIVER = "json_extract(event, '$.tags[0][1]')"

SCHEMA = Schema(
    "outbox",
    [
        """
        CREATE TABLE outbox (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, once TEXT UNIQUE, author TEXT NOT NULL,
            kind INTEGER NOT NULL, slot TEXT, event TEXT NOT NULL, queued REAL NOT NULL, sent REAL);
        CREATE INDEX outbox_by_slot ON outbox (slot);
        CREATE TABLE outbox_verdicts (
            id TEXT NOT NULL, relay TEXT NOT NULL, accepted INTEGER NOT NULL, reason TEXT NOT NULL,
            PRIMARY KEY (id, relay)) WITHOUT ROWID
        """
    ],
)


class OutboxEntry(TypedDict):
    id: str
    author: str
    kind: int
    queued: float
    sent: float | None
    state: Literal["waiting", "sent", "refused"]  # It is `sent` once a relay accepts it.
    accepted_by: list[str]
    refused_by: dict[str, str]  # Each relay's reason.
    event: Event


class Outbox:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        db.migrate(SCHEMA)

    def add(self, author: str, event: Event, *, once: str | None = None, slot: str | None = None) -> str:
        """Add an event and give its id, or give that of the event which was first added with this `once`.

        An event with a `slot` is replaceable, and takes the place of the slot's last one.
        """
        if known := self.first_with(once):
            return known
        unheard = "author = ? AND id NOT IN (SELECT id FROM outbox_verdicts)"
        if self._db.value(f"SELECT count(*) FROM outbox WHERE {unheard}", author) >= MAX_WAITING:
            raise Busy(f"{MAX_WAITING} events of {author} already wait for a relay; see `zoo nostr status`")
        if self.get(event["id"]):  # The same words under the same key in the same second.
            return event["id"]
        row = {"id": event["id"], "kind": event["kind"], "event": to_json(event), "queued": self._clock.now()}
        with self._db.transaction():
            self._db.run("DELETE FROM outbox WHERE slot = ?", slot)
            self._db.insert("outbox", **row, once=once, author=author, slot=slot)
        return event["id"]

    def first_with(self, once: str | None) -> str | None:
        id: str | None = self._db.value("SELECT id FROM outbox WHERE once = ?", once)
        return id

    def pieces_of(self, once: str) -> list[str]:
        """Give the ids of the events that were added with `once`, a colon and a number."""
        return [id for (id,) in self._db.run("SELECT id FROM outbox WHERE once > ?1 || ':' AND once < ?1 || ';'", once)]

    def in_slot(self, slot: str | None) -> Event | None:
        event = self._db.value("SELECT event FROM outbox WHERE slot = ?", slot)
        return json.loads(event) if event else None

    def date_for(self, slot: str | None) -> int:
        """Give a date for a slot's next event. Dates must rise, since a relay may keep the older of one second."""
        last = self.in_slot(slot)
        return max(int(self._clock.now()), last["created_at"] + 1 if last else 0)

    def withdraw(self, id: str) -> None:
        self._db.run("DELETE FROM outbox WHERE id = ?", id)

    def due(
        self, relay: str, *, receiver: str | None = None, introductions: bool = True, unless_at: Sequence[str] = ()
    ) -> tuple[str, Event] | None:
        """Give the most urgent event on which this relay has given no verdict, with its author.

        DMs go first, then posts, then introductions. A relay that is added later gets the last day's events, and the
        last of each slot. With `receiver`, only DMs to that key count. None counts that a relay of `unless_at` took.
        """
        row = self._db.row(
            f"""SELECT author, event FROM outbox WHERE (sent IS NULL OR sent > ?1 OR slot IS NOT NULL)
            AND NOT EXISTS (SELECT 1 FROM outbox_verdicts WHERE id = outbox.id
                AND (relay = ?2 OR (accepted AND relay IN (SELECT value FROM json_each(?5)))))
            AND (?3 IS NULL OR ({_RECENT_DM} AND {_RECEIVER} = ?3)) AND (?4 OR kind NOT IN {INTRODUCTIONS})
            ORDER BY kind NOT IN {DMS}, kind IN {INTRODUCTIONS}, kind != {DM_RELAYS}, seq LIMIT 1""",
            self._clock.now() - SPREAD_SECONDS,
            relay,
            receiver,
            introductions,
            to_json(list(unless_at)),
        )
        return (row["author"], json.loads(row["event"])) if row else None

    def receivers(self) -> dict[str, float]:
        """Give the receivers of the last day's DMs, each with the time of their latest. The latest comes first."""
        sql = f"SELECT {_RECEIVER}, max(queued) FROM outbox WHERE {_RECENT_DM} GROUP BY 1 ORDER BY 2 DESC"
        return dict(self._db.run(sql, self._clock.now() - SPREAD_SECONDS))

    def settle(self, id: str, relay: str, accepted: bool, reason: str) -> None:
        with self._db.transaction():
            self._db.run("REPLACE INTO outbox_verdicts VALUES (?, ?, ?, ?)", id, relay, accepted, one_line(reason))
            if accepted:
                self._db.run("UPDATE outbox SET sent = ? WHERE id = ? AND sent IS NULL", self._clock.now(), id)

    def retry_refused(self) -> int:
        """Forget the refusals, and count the events that are due again."""
        sql = f"DELETE FROM outbox_verdicts WHERE NOT accepted AND id IN (SELECT id FROM outbox WHERE {_ON_OFFER})"
        return len({row["id"] for row in self._db.rows(f"{sql} RETURNING id", self._clock.now() - SPREAD_SECONDS)})

    def count_unsent(self) -> int:
        return int(self._db.value("SELECT count(*) FROM outbox WHERE sent IS NULL"))

    def recent(self, limit: int = 50) -> list[OutboxEntry]:
        """Give the latest entries, oldest first."""
        rows = self._db.rows("SELECT * FROM outbox ORDER BY seq DESC LIMIT ?", limit)
        return [self._entry(row) for row in reversed(rows)]

    def get(self, id: str) -> OutboxEntry | None:
        row = self._db.row("SELECT * FROM outbox WHERE id = ?", id)
        return self._entry(row) if row else None

    def prune(self, before: float) -> None:
        """Forget old events. What no relay has seen stays, and so does the last event of each slot."""
        with self._db.transaction():
            heard = "id IN (SELECT id FROM outbox_verdicts)"
            self._db.run(f"DELETE FROM outbox WHERE coalesce(sent, queued) < ? AND slot IS NULL AND {heard}", before)
            self._db.run("DELETE FROM outbox_verdicts WHERE id NOT IN (SELECT id FROM outbox)")

    def _entry(self, row: Row) -> OutboxEntry:
        verdicts = self._db.rows("SELECT * FROM outbox_verdicts WHERE id = ?", row["id"])
        return {
            "id": row["id"],
            "author": row["author"],
            "kind": row["kind"],
            "queued": row["queued"],
            "sent": row["sent"],
            "state": "sent" if row["sent"] else "refused" if verdicts else "waiting",
            "accepted_by": [verdict["relay"] for verdict in verdicts if verdict["accepted"]],
            "refused_by": {verdict["relay"]: verdict["reason"] for verdict in verdicts if not verdict["accepted"]},
            "event": json.loads(row["event"]),
        }
