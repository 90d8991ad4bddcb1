"""Sends DMs. One waits here, unsealed, until it is known which kind its receiver takes."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict, cast

from bridges.declare import Verdict
from bridges.host.events import Events
from bridges.host.service import Service
from bridges.nostr.api import Receipt
from bridges.nostr.capability import DirectMessages
from bridges.nostr.outbox import MAX_WAITING
from bridges.nostr.service import NostrService, fingerprint
from bridges.run import Run
from identities.nostr import dm
from identities.secrets import Mask
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import Busy, ZooError

PIECE_CHARS = 4000  # However they are escaped and wrapped, this many stay under the 64 KiB that relays usually take.
RETRY_SECONDS = 10
EITHER = 0

SCHEMA = Schema(
    "messenger",
    [
        """
        CREATE TABLE dms_unsealed (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, once TEXT UNIQUE, author TEXT NOT NULL, receiver TEXT NOT NULL,
            kind INTEGER NOT NULL, text TEXT NOT NULL);
        CREATE TABLE dm_habits (public TEXT PRIMARY KEY, kind INTEGER NOT NULL, at INTEGER NOT NULL)
        """
    ],
)

log = logging.getLogger(__name__)


class _Unsealed(TypedDict):
    seq: int
    once: str | None
    author: str
    receiver: str
    kind: int
    text: str


@dataclass(eq=False)
class DmSender(Service, DirectMessages):
    db: Database
    clock: Clock
    events: Events
    mask: Mask
    nostr: NostrService

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self._bell = Bell()

    async def serve(self) -> None:
        while True:
            stuck = False
            if self.db.value("SELECT 1 FROM dms_unsealed LIMIT 1"):
                await self.events.until(lambda: self.nostr.pool.connected)
            for message in cast(list[_Unsealed], self.db.rows("SELECT * FROM dms_unsealed ORDER BY seq")):
                await asyncio.sleep(0)
                try:
                    self._seal(message, message["kind"] or await self._kind_for(message["receiver"]))
                except ZooError as error:
                    stuck = True
                    log.info("a DM of %s waits: %s", message["author"], error)
            await self._bell.wait(RETRY_SECONDS if stuck else None)

    def send(self, author: str, receiver: str, text: str, kind: int = EITHER, once: str | None = None) -> None:
        text = self.mask(text)
        if self.db.value("SELECT count(*) FROM dms_unsealed WHERE author = ?", author) >= MAX_WAITING:
            raise Busy(f"{MAX_WAITING} DMs of {author} already wait for a relay; see `zoo nostr status`")
        pieces = [text[start : start + PIECE_CHARS] for start in range(0, len(text), PIECE_CHARS)]
        with self.db.transaction():
            for number, piece in enumerate(pieces, 1):
                numbered = f"({number}/{len(pieces)}) {piece}" if len(pieces) > 1 else piece
                sql = "INSERT OR IGNORE INTO dms_unsealed (once, author, receiver, kind, text) VALUES (?, ?, ?, ?, ?)"
                self.db.run(sql, once and f"{once}:{number}", author, receiver, kind, numbered)
        self._bell.ring()

    async def send_for(self, run: Run, receiver: str, text: str, kinds: Sequence[int]) -> Receipt:
        kind = kinds[0] if len(kinds) == 1 else EITHER
        self.send(run.soul, receiver, text, kind, once := fingerprint(run, receiver, text))
        return {**await self.nostr.receipt(), "dm": once}

    def verdict(self, dm: str) -> Verdict:
        if self.db.value("SELECT 1 FROM dms_unsealed WHERE once > ?1 || ':' AND once < ?1 || ';'", dm):
            return self.nostr.waiting()
        pieces = self.nostr.outbox.pieces_of(dm)
        return self.nostr.verdict(pieces) if pieces else Verdict("failed", "It was withdrawn before any relay took it.")

    def withdraw(self, receiver: str) -> None:
        self.db.run("DELETE FROM dms_unsealed WHERE receiver = ?", receiver)

    def note_kind(self, message: dm.Message) -> None:
        """Remember which kind of DM a sender last wrote in."""
        sql = "INSERT INTO dm_habits VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET kind = ?2, at = ?3 WHERE at <= ?3"
        self.db.run(sql, message.sender, message.kind, message.created_at)

    async def _kind_for(self, receiver: str) -> int:
        """Choose the kind of a DM.

        It is the setting, else what the receiver last wrote in, else NIP-17 if they have listed relays for it.
        """
        if self.nostr.settings().dm != "auto":
            return dm.CHAT if self.nostr.settings().dm == "nip17" else dm.OLD_DM
        if last_kind := self.db.value("SELECT kind FROM dm_habits WHERE public = ?", receiver):
            return int(last_kind)
        lists = await self.nostr.pool.fetch(
            {"kinds": [dm.DM_RELAYS], "authors": [receiver], "limit": 1}, everywhere=False
        )
        return dm.CHAT if lists else dm.OLD_DM

    def _seal(self, message: _Unsealed, kind: int) -> None:
        event = dm.seal(
            self.nostr.key_of(message["author"]), message["receiver"], kind, message["text"], self.clock.now()
        )
        with self.db.transaction():
            if self.db.run("DELETE FROM dms_unsealed WHERE seq = ?", message["seq"]).rowcount:
                self.nostr.queue(message["author"], event, once=message["once"])
