"""Stores letters so that each is handled once and in order, however a transport loses, repeats or reorders frames.

A sender offers its oldest unacknowledged letters, again and again, so no frame can overtake a letter. A receiver
remembers each id with its verdict. There are no sequence numbers for a restored backup to get wrong.
"""

import json
from collections.abc import Callable, Mapping
from typing import NamedTuple

from bridges.host.messages import Json
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import Busy, ZooError
from zoolib.text import one_line, to_json

MAX_WAITING = 10_000  # For each peer.
BATCH, BATCH_BYTES = 100, 48 * 1024
PATIENCE_SECONDS = 7 * 86400
MEMORY_SECONDS = 30 * 86400

Body = Json  # One key names its topic: `signal`, `gossip` or `ping`. A peer may send any other.
Verdicts = Mapping[str, str]  # By a letter's id: empty if it was taken, else why it never will be.

SCHEMA = Schema(
    "link",
    [
        """
        CREATE TABLE letters (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, peer TEXT NOT NULL, id TEXT NOT NULL, slot TEXT,
            written INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (peer, id), UNIQUE (peer, slot));
        CREATE INDEX letters_by_peer ON letters (peer, seq);
        CREATE TABLE letters_seen (
            peer TEXT NOT NULL, id TEXT NOT NULL, written INTEGER NOT NULL, verdict TEXT NOT NULL,
            PRIMARY KEY (peer, id)) WITHOUT ROWID
        """
    ],
)


class Letter(NamedTuple):
    id: str
    written: int
    body: Body


class Letters:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        db.migrate(SCHEMA)

    def enqueue(self, peer: str, id: str, body: Body, *, slot: str | None = None, refusable: bool = True) -> None:
        """Queue a letter for a peer. One with a `slot` replaces the letter that still waits there."""
        if refusable and self._db.value("SELECT count(*) FROM letters WHERE peer = ?", peer) >= MAX_WAITING:
            raise Busy(f"{MAX_WAITING:,} signals already wait for {peer}; see `zoo peers list`")
        sql = "REPLACE INTO letters (peer, id, slot, written, body) VALUES (?, ?, ?, ?, ?)"
        self._db.run(sql, peer, id, slot, int(self._clock.now()), to_json(body))

    def oldest(self, peer: str) -> list[Letter]:
        """Give as many of the oldest letters as fit a frame, and at least one if any waits."""
        letters, size = list[Letter](), 0
        for row in self._db.rows("SELECT * FROM letters WHERE peer = ? ORDER BY seq LIMIT ?", peer, BATCH):
            size += len(row["body"].encode())
            if letters and size > BATCH_BYTES:
                break
            letters.append(Letter(row["id"], row["written"], json.loads(row["body"])))
        return letters

    def withdraw(self, peer: str, id: str) -> bool:
        return bool(self._db.run("DELETE FROM letters WHERE peer = ? AND id = ?", peer, id).rowcount)

    def is_waiting(self, peer: str, id: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM letters WHERE peer = ? AND id = ?", peer, id))

    def waiting(self) -> dict[str, int]:
        """Count the letters that wait for each peer, besides those in slots."""
        return dict(self._db.run("SELECT peer, count(*) FROM letters WHERE slot IS NULL GROUP BY peer").fetchall())

    def peers(self) -> set[str]:
        """Give the peers for which any letter waits."""
        return {peer for (peer,) in self._db.run("SELECT DISTINCT peer FROM letters")}

    def overdue(self, peer: str, seconds: float) -> list[str]:
        sql = "SELECT id FROM letters WHERE peer = ? AND written <= ? ORDER BY seq"
        return [row["id"] for row in self._db.rows(sql, peer, self._clock.now() - seconds)]

    def settle(self, peer: str, verdicts: Verdicts, on_refusal: Callable[[str, str], object]) -> None:
        """Remove the letters that have a verdict. `on_refusal` gets the id and reason of each refused one, once."""
        with self._db.transaction():
            for id, verdict in verdicts.items():
                if self.withdraw(peer, id) and verdict:
                    on_refusal(id, verdict)

    def receive(self, peer: str, letters: list[Letter], handle: Callable[[Body], object]) -> Verdicts:
        """Handle each new letter, and give the verdicts.

        A letter's effects commit with the memory of it. `Busy` leaves it, and those behind it, to come again.
        """
        verdicts = {}
        with self._db.transaction():
            for letter in letters:
                known = self._db.value("SELECT verdict FROM letters_seen WHERE peer = ? AND id = ?", peer, letter.id)
                try:
                    verdicts[letter.id] = self._open(peer, letter, handle) if known is None else known
                except Busy:
                    break
        return verdicts

    def prune(self) -> None:
        self._db.run("DELETE FROM letters_seen WHERE written < ?", self._clock.now() - MEMORY_SECONDS)

    def _open(self, peer: str, letter: Letter, handle: Callable[[Body], object]) -> str:
        if abs(letter.written - self._clock.now()) > MEMORY_SECONDS:
            return "its date is more than a month from the receiver's; check both clocks"
        verdict = ""
        try:
            handle(letter.body)
        except Busy:
            raise
        except ZooError as error:
            verdict = one_line(str(error), 300) or "refused"
        self._db.insert("letters_seen", peer=peer, id=letter.id, written=letter.written, verdict=verdict)
        return verdict
