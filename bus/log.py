"""The durable record of signals, and each soul's queue of those that it has yet to acknowledge."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import TypedDict, cast

from bus.delivery import Delivery, Kind
from bus.labels import Labels
from bus.requests import Lack, OpenRequests
from bus.signal import OPERATOR, Signal
from bus.signal_json import SignalJson
from zoolib.database import Database, Row, Schema
from zoolib.errors import Busy
from zoolib.text import to_json

QUEUE_LIMIT = 1000  # For each pair of sender and receiver, so one flood shuts nobody else out.
BATCH = 64
BATCH_BYTES = 512 * 1024
MAX_ATTEMPTS = 3


_FOLLOWS_WAITING_TURN = """EXISTS (
    SELECT 1 FROM deliveries AS turn JOIN signals USING (seq)
    WHERE turn.soul = ?1 AND turn.lack IS NOT NULL AND turn.kind != 'notice' AND turn.seq < deliveries.seq
    AND thread = (SELECT thread FROM signals WHERE seq = deliveries.seq))"""

SCHEMA = Schema(
    "bus",
    [
        """
        CREATE TABLE signals (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, type TEXT NOT NULL,
            sender TEXT NOT NULL, recipient TEXT NOT NULL, timestamp INTEGER NOT NULL, data TEXT NOT NULL,
            event TEXT, principal TEXT NOT NULL, origin TEXT NOT NULL, thread TEXT NOT NULL,
            hops INTEGER NOT NULL, received REAL NOT NULL);
        CREATE INDEX signals_by_thread ON signals (thread);
        CREATE INDEX signals_by_type ON signals (type);
        CREATE TABLE deliveries (
            soul TEXT NOT NULL, rank INTEGER NOT NULL, seq INTEGER NOT NULL, principal TEXT NOT NULL,
            kind TEXT NOT NULL, attempts INTEGER NOT NULL DEFAULT 0,
            PRIMARY KEY (soul, rank, seq)) WITHOUT ROWID;
        CREATE INDEX deliveries_by_sender ON deliveries (soul, principal);
        CREATE INDEX deliveries_by_seq ON deliveries (seq);
        CREATE TABLE dead_letters (
            id INTEGER PRIMARY KEY AUTOINCREMENT, soul TEXT NOT NULL, seq INTEGER NOT NULL,
            reason TEXT NOT NULL, at REAL NOT NULL)
        """,
        "ALTER TABLE signals ADD COLUMN volume INTEGER NOT NULL DEFAULT 0",  # The bytes of all data up to this signal.
        """
        ALTER TABLE signals ADD COLUMN private INTEGER NOT NULL DEFAULT 0;
        UPDATE signals SET private = 1 WHERE type != 'task_complete' AND thread IN (
            SELECT thread FROM signals WHERE type = 'request' AND principal != 'local' AND hops = 0
            AND (json_type(data, '$.text') IS NOT NULL OR json_type(data, '$.duty') IS NOT 'true'));
        CREATE INDEX private_signals ON signals (thread) WHERE private
        """,
        """
        ALTER TABLE signals ADD COLUMN urgent INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE deliveries ADD COLUMN lack TEXT;
        ALTER TABLE deliveries ADD COLUMN waits INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE deliveries ADD COLUMN first_wait REAL;
        ALTER TABLE deliveries ADD COLUMN last_wait REAL;
        ALTER TABLE deliveries ADD COLUMN pause REAL;
        ALTER TABLE deliveries ADD COLUMN terms TEXT;
        CREATE INDEX waiting_deliveries ON deliveries (soul, lack) WHERE lack IS NOT NULL
        """,
        """
        ALTER TABLE signals ADD COLUMN serves TEXT NOT NULL DEFAULT '';
        ALTER TABLE signals ADD COLUMN answers TEXT NOT NULL DEFAULT '';
        CREATE INDEX signals_by_request ON signals (serves) WHERE serves != '';
        CREATE INDEX responses ON signals (answers) WHERE answers != ''
        """,
        "ALTER TABLE signals ADD COLUMN labels TEXT NOT NULL DEFAULT ''",
    ],
)
_IS_PAUSED = "(pause > 0 AND ? - last_wait BETWEEN 0 AND pause)"  # A clock that steps back ends a pause.


class BuriedSignal(TypedDict):
    """A dead letter, with its whole signal."""

    id: int
    signal: SignalJson
    soul: str
    reason: str
    at: float


class _Head(TypedDict):
    seq: int
    kind: Kind
    attempts: int
    first_wait: float | None


@dataclass(frozen=True)
class Waiting:
    """The signals of one soul that are set aside for one reason."""

    soul: str
    lack: Lack
    signals: int
    since: float
    is_paused: bool  # Whether every one of them is.


class SetAside:
    """Sets queued signals aside while they wait for a model or a budget, and resumes them."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(
        self, delivery: Delivery, lack: Lack, now: float, *, pause: float = 0, terms: str = "", counts: bool = False
    ) -> None:
        """Keep signals queued, but let others pass them until they are resumed.

        They wait at least `pause` seconds. `terms` names the budget that refused them. `counts` adds to their waits.
        """
        sql = """UPDATE deliveries SET lack = ?, first_wait = coalesce(first_wait, ?), last_wait = ?, pause = ?,
            terms = ?, waits = waits + ? WHERE soul = ? AND seq = ?"""
        rows = [(lack, now, now, pause, terms, counts, delivery.soul, seq) for seq in delivery.signals]
        self._db.connection.executemany(sql, rows)

    def has(self, id: str) -> bool:
        sql = "SELECT 1 FROM deliveries JOIN signals USING (seq) WHERE id = ? AND lack IS NOT NULL"
        return bool(self._db.value(sql, id))

    def waits_of(self, delivery: Delivery) -> tuple[int, float | None]:
        """Say how many waits of these signals have counted, and when the first of any kind began."""
        sql = """SELECT coalesce(max(waits), 0), min(first_wait) FROM deliveries
            WHERE soul = ? AND seq IN (SELECT value FROM json_each(?))"""
        waits, since = self._db.run(sql, delivery.soul, to_json(list(delivery.signals))).fetchone()
        return waits, since

    def waiting(self, now: float) -> list[Waiting]:
        sql = f"""SELECT soul, lack, count(*), min(first_wait), min({_IS_PAUSED}) FROM deliveries
            WHERE lack IS NOT NULL GROUP BY soul, lack"""
        return [Waiting(*row) for row in self._db.run(sql, now)]

    def resume_for_model(self, soul: str, now: float) -> int:
        return self._resume(soul, f"lack = 'model' AND NOT {_IS_PAUSED}", now)

    def resume_for_budget(self, soul: str, terms: str) -> int:
        """Resume the signals that a budget on other terms than these has refused."""
        return self._resume(soul, "lack = 'budget' AND terms != ?", terms)

    def resume_overdue(self, soul: str, before: float) -> int:
        return self._resume(soul, "lack IS NOT NULL AND first_wait <= ?", before)

    def _resume(self, soul: str, condition: str, *values: object) -> int:
        return self._db.run(f"UPDATE deliveries SET lack = NULL WHERE soul = ? AND {condition}", soul, *values).rowcount


class SignalLog:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)
        self.requests = OpenRequests(db)
        self.set_aside = SetAside(db)

    def append(self, signal: Signal, routes: Mapping[str, Kind], now: float, *, refusable: bool = True) -> int:
        """Record and queue a signal, as part of the caller's transaction.

        A full queue refuses it whole, or if it cannot be refused, buries it.
        """
        full = [soul for soul in routes if self._count_queued(soul, signal.principal) >= QUEUE_LIMIT]
        if full and refusable:
            raise Busy(f"{full[0]} has {QUEUE_LIMIT} signals from {signal.principal} waiting; try again later")
        columns = _columns(signal)
        volume = self._newest()[1] + len(columns["data"].encode())
        seq = self._db.insert("signals", **columns, received=now, volume=volume)
        rank = 0 if signal.principal == OPERATOR else 1
        for soul, kind in routes.items():
            if soul in full:
                self._db.insert("dead_letters", soul=soul, seq=seq, reason="its queue was full", at=now)
            else:
                self._db.insert("deliveries", soul=soul, rank=rank, seq=seq, principal=signal.principal, kind=kind)
        return seq

    def has(self, id: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM signals WHERE id = ?", id))

    def get(self, id: str) -> Signal | None:
        row = self._db.row("SELECT * FROM signals WHERE id = ?", id)
        return _signal(row) if row else None

    def response_to(self, request: str) -> Signal | None:
        row = self._db.row("SELECT * FROM signals WHERE answers = ? AND answers != ''", request)
        return _signal(row) if row else None

    def starting_with(self, start: str) -> Signal | None:
        """Return the first signal whose id starts like this."""
        row = self._db.row("SELECT * FROM signals WHERE id >= ? ORDER BY id LIMIT 1", start)
        return _signal(row) if row and row["id"].startswith(start) else None

    def search(
        self, *, type: str | None = None, thread: str | None = None, after: int | None = None, limit: int = 50
    ) -> dict[int, Signal]:
        """Find signals, by sequence number and oldest first: the first `limit` past `after`, or else the latest."""
        terms = {"type = ?": type, "thread = ?": thread, "seq > ?": after}
        given = {term: value for term, value in terms.items() if value is not None}
        order = "DESC" if after is None else "ASC"
        sql = f"SELECT * FROM signals WHERE {' AND '.join(given) or 1} ORDER BY seq {order} LIMIT ?"
        rows = sorted(self._db.rows(sql, *given.values(), limit), key=lambda row: row["seq"])
        return {row["seq"]: _signal(row) for row in rows}

    def thread_named(self, start: str) -> str:
        """Find the thread whose id starts like this."""
        found = self._db.value("SELECT thread FROM signals WHERE thread >= ? ORDER BY thread LIMIT 1", start)
        return str(found) if found and found.startswith(start) else start

    def is_private(self, thread: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM signals WHERE thread = ? AND private LIMIT 1", thread))

    def private_among(self, seqs: list[int]) -> set[int]:
        sql = "SELECT seq FROM signals WHERE private AND seq IN (SELECT value FROM json_each(?))"
        return {seq for (seq,) in self._db.run(sql, to_json(seqs))}

    def is_open_to(self, thread: str, peer: str) -> bool:
        """Whether the thread is new here, or has crossed to or from the peer, named as `@peer`."""
        exists = "SELECT 1 FROM signals WHERE thread = ?1"
        crossed = f"{exists} AND (principal = ?2 OR recipient GLOB '*' || ?2)"
        return bool(self._db.value(f"SELECT EXISTS ({crossed}) OR NOT EXISTS ({exists})", thread, peer))

    def next_kind(self, soul: str, *, past_notices: bool = False) -> Kind | None:
        return next((head["kind"] for head in self._heads(soul, 1, past_notices)), None)

    def next_delivery(self, soul: str, *, past_notices: bool = False) -> Delivery | None:
        """Give the head of a soul's queue.

        A signal that has been tried before goes alone, so blame is exact. It also goes before fresh notices, or a
        stream of the operator's would hold up all that lies behind it.
        """
        heads = self._heads(soul, BATCH, past_notices)
        notices = takewhile(lambda head: head["kind"] == "notice", heads)
        if tried := next((head for head in notices if head["attempts"]), None):
            heads = [tried]
        signals: dict[int, Signal] = {}
        size = 0
        for head in heads:
            alone = head["kind"] != "notice" or head["attempts"] > 0
            if signals and (alone or size > BATCH_BYTES or head["first_wait"] != heads[0]["first_wait"]):
                break  # A batch is buried whole, so all of it must have waited equally long.
            (row,) = self._db.rows("SELECT * FROM signals WHERE seq = ?", head["seq"])
            first = signals.get(heads[0]["seq"])
            if first and (first.private, first.serves) != (row["private"], row["serves"]):
                break  # What a run sends follows one signal of its batch, in its privacy and its request.
            signals[head["seq"]] = _signal(row)
            size += len(row["data"])
            if alone:
                break
        return Delivery(soul, heads[0]["kind"], signals, heads[0]["attempts"]) if heads else None

    def count_attempt(self, delivery: Delivery, step: int = 1) -> None:
        self._each("UPDATE deliveries SET attempts = attempts + ? WHERE soul = ? AND seq = ?", delivery, step)

    def acknowledge(self, delivery: Delivery) -> None:
        self._each("DELETE FROM deliveries WHERE soul = ? AND seq = ?", delivery)

    def bury(self, delivery: Delivery, reason: str, now: float) -> None:
        self._each("INSERT INTO dead_letters (reason, at, soul, seq) VALUES (?, ?, ?, ?)", delivery, reason, now)

    def bury_unrouted(self, signal: Signal, reason: str, now: float) -> None:
        """Record as a dead letter a signal that was in no queue here, because its receiver is in another Zoo."""
        sql = "INSERT INTO dead_letters (soul, seq, reason, at) SELECT recipient, seq, ?, ? FROM signals WHERE id = ?"
        self._db.run(sql, reason, now, signal.id)

    def queue_again(self, soul: str, notices: list[str]) -> int:
        """Queue for a soul the notices with these ids, and count those that were not queued already."""
        sql = """INSERT OR IGNORE INTO deliveries (soul, rank, seq, principal, kind)
            SELECT ?, principal != ?, seq, principal, 'notice' FROM signals
            WHERE id IN (SELECT value FROM json_each(?))"""
        return self._db.run(sql, soul, OPERATOR, to_json(notices)).rowcount

    def withdraw(self, id: str) -> None:
        self._db.run("DELETE FROM deliveries WHERE seq = (SELECT seq FROM signals WHERE id = ?)", id)

    def notice_queues(self) -> list[tuple[str, str]]:
        """Give each pair of a true sender and a soul for which a notice is queued."""
        return self._db.run("SELECT DISTINCT principal, soul FROM deliveries WHERE kind = 'notice'").fetchall()

    def withdraw_notices(self, principal: str, soul: str) -> None:
        self._db.run("DELETE FROM deliveries WHERE soul = ? AND principal = ? AND kind = 'notice'", soul, principal)

    def is_queued(self, id: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM deliveries JOIN signals USING (seq) WHERE id = ?", id))

    def queued(self) -> dict[str, int]:
        return dict(self._db.run("SELECT soul, count(*) FROM deliveries GROUP BY soul").fetchall())

    def dead_letters(self, after: int = 0, limit: int = 200) -> list[BuriedSignal]:
        rows = self._db.rows(
            """SELECT signals.*, dead.id AS letter, soul, reason, at FROM dead_letters AS dead
            JOIN signals USING (seq) WHERE dead.id > ? ORDER BY dead.id LIMIT ?""",
            after,
            limit,
        )
        return [
            BuriedSignal(
                id=row["letter"], signal=_signal(row).as_json(), soul=row["soul"], reason=row["reason"], at=row["at"]
            )
            for row in rows
        ]

    def prune(self, before: float, keep: int, step: int = 2000, keep_bytes: int = 2**62) -> int:
        """Forget up to `step` signals that are old or beyond the newest that are kept, but none that is still open."""
        seq, volume = self._newest()
        with self._db.transaction():
            gone = self._db.run(
                """DELETE FROM signals WHERE (received < ? OR seq <= ? OR volume <= ?) AND seq IN (
                    SELECT seq FROM signals WHERE seq NOT IN (SELECT seq FROM deliveries)
                    AND id NOT IN (SELECT id FROM open_requests) ORDER BY seq LIMIT ?)""",
                before,
                seq - keep,
                volume - keep_bytes,
                step,
            ).rowcount
            if gone:
                self._db.run("DELETE FROM dead_letters WHERE seq NOT IN (SELECT seq FROM signals)")
        return gone

    def _heads(self, soul: str, limit: int, past_notices: bool) -> list[_Head]:
        """List the first entries of a soul's queue.

        No signal passes a notice of its own sender, so each sender's order holds. No answer passes a turn of its
        conversation that is set aside, since that turn is not yet part of the conversation.
        """
        where = f"soul = ?1 AND lack IS NULL AND NOT (kind = 'answer' AND {_FOLLOWS_WAITING_TURN})"
        if past_notices:
            firsts = f"SELECT min(seq) FROM deliveries WHERE {where} GROUP BY principal"
            where += f" AND kind != 'notice' AND seq IN ({firsts})"
        sql = f"SELECT seq, kind, attempts, first_wait FROM deliveries WHERE {where} ORDER BY rank, seq LIMIT ?2"
        return cast(list[_Head], self._db.rows(sql, soul, limit))

    def _newest(self) -> tuple[int, int]:
        return self._db.run("SELECT seq, volume FROM signals ORDER BY seq DESC LIMIT 1").fetchone() or (0, 0)

    def _count_queued(self, soul: str, principal: str) -> int:
        return int(self._db.value("SELECT count(*) FROM deliveries WHERE soul=? AND principal=?", soul, principal))

    def _each(self, sql: str, delivery: Delivery, *first: object) -> None:
        self._db.connection.executemany(sql, [(*first, delivery.soul, seq) for seq in delivery.signals])


_SAME_NAME = ("id", "type", "sender", "timestamp", "principal", "origin", "thread", "hops")


def _columns(signal: Signal) -> Row:
    event = to_json(signal.event) if signal.event else None
    plain = {name: getattr(signal, name) for name in _SAME_NAME}
    later = {name: getattr(signal, name) for name in ("private", "urgent", "serves", "answers")}
    later["labels"] = signal.labels.dump()
    return plain | later | {"recipient": signal.to, "data": to_json(signal.data), "event": event}


def _signal(row: Row) -> Signal:
    event = json.loads(row["event"]) if row["event"] else None
    plain = {name: row[name] for name in _SAME_NAME}
    plain |= {name: bool(row.get(name)) for name in ("private", "urgent")}  # A reader may find older tables.
    plain |= {name: row.get(name, "") for name in ("serves", "answers")}
    plain["labels"] = Labels.load(row.get("labels"))
    return Signal(**plain, to=row["recipient"], data=json.loads(row["data"]), event=event)
