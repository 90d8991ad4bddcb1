"""Stores the completed steps of the turns that a queued signal has led to, until it leaves the queue."""

import json
from typing import NamedTuple, NotRequired, TypedDict

from zoolib.database import Database, Schema
from zoolib.text import to_json

# The trigger drops the steps in the transaction that takes the signal out of the queue, whichever way it goes.
SCHEMA = Schema(
    "steps",
    [
        """
        CREATE TABLE steps (
            soul TEXT NOT NULL, seq INTEGER NOT NULL, key TEXT NOT NULL, is_reply INTEGER NOT NULL,
            outcome TEXT NOT NULL, UNIQUE (soul, seq, key));
        CREATE TRIGGER steps_leave_with_signal AFTER DELETE ON deliveries BEGIN
            DELETE FROM steps WHERE soul = old.soul AND seq = old.seq;
        END
        """
    ],
)


class StepOutcome(TypedDict):
    """What came of a call: its result, or an error and its kind."""

    result: NotRequired[object]
    error: NotRequired[str]
    kind: NotRequired[str]
    model: NotRequired[str]  # The id of the model that gave a reply.
    files: NotRequired[list[str]]  # What the call added to `Run.files`.
    trail: NotRequired[str]  # For a duty's own effect, a digest of the call and of those that it builds on.
    counts: NotRequired[dict[str, int]]  # What it added to `Run.counts`.


class Queued(NamedTuple):
    """Names a signal in a soul's queue."""

    soul: str
    seq: int


NOT_KEPT: StepOutcome = {
    "error": "This call was carried out before the turn was interrupted, but its result was not kept.",
    "kind": "failed",
}


class Steps:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def queued(self, soul: str, signal_id: str) -> Queued:
        return Queued(soul, self._db.value("SELECT seq FROM signals WHERE id = ?", signal_id) or 0)

    def sizes(self, signal: Queued) -> dict[str, int]:
        """Give the key of each of a signal's steps, with the characters that it takes."""
        return dict(self._db.run("SELECT key, length(outcome) FROM steps WHERE soul = ? AND seq = ?", *signal))

    def get(self, signal: Queued, key: str) -> StepOutcome:
        stored = self._db.value("SELECT outcome FROM steps WHERE soul = ? AND seq = ? AND key = ?", *signal, key)
        return json.loads(stored) if stored else NOT_KEPT

    def keep(self, signal: Queued, key: str, outcome: StepOutcome, room: float, *, is_reply: bool = False) -> int:
        """Store a step if its signal is still queued, and give its size. One larger than `room` loses its result."""
        if len(text := json.dumps(outcome)) > room:
            text = to_json(NOT_KEPT)
        sql = "REPLACE INTO steps SELECT soul, seq, ?, ?, ? FROM deliveries WHERE soul = ? AND seq = ?"
        self._db.run(sql, key, is_reply, text, *signal)
        return len(text)

    def remove(self, signal: Queued, key: str) -> None:
        self._db.run("DELETE FROM steps WHERE soul = ? AND seq = ? AND key = ?", *signal, key)

    def erase(self, texts: list[str]) -> None:
        """Drop each tool result that holds one of these texts. Its step stays, so that the call is not repeated."""
        sql = "UPDATE steps SET outcome = ? WHERE NOT is_reply AND instr(outcome, ?)"
        for text in texts:
            self._db.run(sql, to_json(NOT_KEPT), json.dumps(text)[1:-1])
