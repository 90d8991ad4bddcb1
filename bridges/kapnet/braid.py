"""Stores the braid: a log in which everything follows its parents, and the orphans that wait for theirs."""

import json
from collections.abc import Iterator
from typing import Literal, NamedTuple

from bridges.kapnet.items import KNOT, MAX_TIPS, TXXM, Item, Knot, parse_item
from identities.nostr.events import Event, tag
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import Busy, ZooError
from zoolib.text import to_json

MAX_BYTES = 1 << 30  # Nothing is ever removed, so this is what keeps a soul or a peer from filling the disk.
MAX_ORPHANS = 2000
ORPHAN_SECONDS = 7 * 86400

SCHEMA = Schema(
    "braid",
    [
        """
        CREATE TABLE items (
            seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind INTEGER NOT NULL, type TEXT, author TEXT NOT NULL,
            event TEXT NOT NULL, digest TEXT NOT NULL);
        CREATE INDEX items_by_type ON items (type, seq);
        CREATE TABLE edges (child INTEGER NOT NULL, parent INTEGER NOT NULL, PRIMARY KEY (child, parent)) WITHOUT ROWID;
        CREATE TABLE tips (id TEXT NOT NULL UNIQUE);
        CREATE TABLE knots (
            id TEXT PRIMARY KEY, work INTEGER NOT NULL, txxms INTEGER NOT NULL, height INTEGER NOT NULL);
        CREATE INDEX knots_by_work ON knots (work);
        CREATE TABLE orphans (id TEXT PRIMARY KEY, lacks TEXT NOT NULL, event TEXT NOT NULL, since REAL NOT NULL);
        CREATE INDEX orphans_by_lack ON orphans (lacks)
        """
    ],
)


class Mark(NamedTuple):
    """A place in one daemon's log. The digest sums the ids up to there, so equal sets give equal digests."""

    seq: int = 0
    digest: str = "0"


class Braid:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        db.migrate(SCHEMA)

    @property
    def head(self) -> Mark:
        return Mark(*self._db.run("SELECT seq, digest FROM items ORDER BY seq DESC LIMIT 1").fetchone() or ())

    def has_passed(self, mark: Mark) -> bool:
        """Say whether a mark lies in this log. One from before the log was restored may not."""
        return bool(
            (self._db.value("SELECT digest FROM items WHERE seq = ?", mark.seq) or Mark().digest) == mark.digest
        )

    def add(self, item: Item) -> Literal["accepted", "known", "orphan"]:
        """Add an item, and the orphans that waited for it."""
        if self._db.value("SELECT 1 FROM items WHERE id = ?", item.id):
            return "known"
        if self._db.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size") >= MAX_BYTES:
            advice = (
                "to start a new one, stop each Zoo that shares it, move its private/braid.db* away, "
                "and run `zoo init --accept-loss`"
            )
            raise ZooError(f"the braid is full at {MAX_BYTES >> 20:,} MiB; {advice}")
        with self._db.transaction():
            if not self._place(item):
                return "orphan"
            arrived = [item.id]
            while arrived:
                waiting = self._db.rows("SELECT event FROM orphans WHERE lacks = ?", arrived.pop())
                orphans = (parse_item(json.loads(row["event"])) for row in waiting)
                arrived += [orphan.id for orphan in orphans if self._place(orphan)]
        return "accepted"

    def tips(self, limit: int = MAX_TIPS) -> list[str]:
        """Give the TXXMs that have no child, oldest first."""
        return [row["id"] for row in self._db.rows("SELECT id FROM tips ORDER BY rowid LIMIT ?", limit)]

    def best_knot(self) -> Knot | None:
        rivals = self._db.run("SELECT * FROM knots WHERE work = (SELECT max(work) FROM knots)").fetchall()
        return min((Knot(*row) for row in rivals), key=lambda knot: knot.rank, default=None)

    def knot(self, id: str | None) -> Knot | None:
        row = self._db.row("SELECT * FROM knots WHERE id = ?", id)
        return Knot(**row) if row else None

    def count_txxms(self) -> int:
        return self.head.seq - int(self._db.value("SELECT count(*) FROM knots"))

    def count_orphans(self) -> int:
        return int(self._db.value("SELECT count(*) FROM orphans"))

    def after(self, seq: int, size: int, type: str | None = None) -> tuple[list[Event], Mark | None]:
        """Give about `size` bytes of the log past `seq`, and the mark of the last item."""
        events, mark = list[Event](), None
        for mark_seq, digest, event in self._scan("seq > ?", "ASC", size, seq, type=type):
            events.append(event)
            mark = Mark(mark_seq, digest)
        return events, mark

    def latest(self, limit: int, size: int, **terms: str | None) -> list[Event]:
        """Give the newest TXXMs with this `id`, `type` or `author`, oldest first."""
        found = zip(range(limit), self._scan("kind = ?", "DESC", size, TXXM, **terms), strict=False)
        return [event for _, (*_, event) in found][::-1]

    def _scan(
        self, first: str, order: str, size: int, value: int, **terms: str | None
    ) -> Iterator[tuple[int, str, Event]]:
        given = {first: value} | {f"{name} = ?": term for name, term in terms.items() if term is not None}
        sql = f"SELECT seq, digest, event FROM items WHERE {' AND '.join(given)} ORDER BY seq {order}"
        for count, (seq, digest, event) in enumerate(self._db.run(sql, *given.values())):
            size -= len(event.encode())
            if count and size < 0:
                return
            yield seq, digest, json.loads(event)

    def _place(self, item: Item) -> bool:
        """Append an item to the log, or keep it as an orphan. Returns whether it was appended."""
        needs = dict.fromkeys(item.parents, TXXM) | ({item.previous: KNOT} if item.previous else {})
        seqs = {id: self._db.value("SELECT seq FROM items WHERE id = ? AND kind = ?", id, needs[id]) for id in needs}
        self._db.run("DELETE FROM orphans WHERE id = ?", item.id)
        if lacks := next((id for id, seq in seqs.items() if seq is None), None):
            self._add_orphan(item, lacks)
            return False
        parents, head, event = [seqs[parent] for parent in item.parents], self.head, item.event
        if item.is_knot:
            self._add_knot(item, parents)
        else:
            self._add_txxm(item, head.seq + 1, parents)
        digest = f"{(int(head.digest, 16) + int(item.id, 16)) % 2**256:x}"
        facts = {"kind": event["kind"], "type": None if item.is_knot else tag(event, "t"), "author": event["pubkey"]}
        self._db.insert("items", seq=head.seq + 1, id=item.id, event=to_json(event), digest=digest, **facts)
        return True

    def _add_txxm(self, txxm: Item, seq: int, parents: list[int]) -> None:
        self._db.connection.executemany("INSERT INTO edges VALUES (?, ?)", [(seq, parent) for parent in parents])
        self._db.connection.executemany("DELETE FROM tips WHERE id = ?", [(parent,) for parent in txxm.parents])
        self._db.insert("tips", id=txxm.id)

    def _add_knot(self, knot: Item, tips: list[int]) -> None:
        under = self.knot(knot.previous) or Knot("", 0, 0, 0)
        covers_all = set(self.tips(MAX_TIPS + 1)) <= set(knot.parents)
        txxms = self.count_txxms() if covers_all else self._count_ancestors(tips)
        self._db.insert("knots", id=knot.id, work=under.work + knot.work, txxms=txxms, height=under.height + 1)

    def _count_ancestors(self, tips: list[int]) -> int:
        sql = """WITH RECURSIVE reached (seq) AS (
            SELECT value FROM json_each(?) UNION SELECT parent FROM edges JOIN reached ON child = seq)
            SELECT count(*) FROM reached"""
        return int(self._db.value(sql, to_json(tips)))

    def _add_orphan(self, item: Item, lacks: str) -> None:
        now = self._clock.now()
        if self.count_orphans() >= MAX_ORPHANS:
            self._db.run("DELETE FROM orphans WHERE since < ?", now - ORPHAN_SECONDS)
        if self.count_orphans() >= MAX_ORPHANS:
            raise Busy(f"{MAX_ORPHANS} orphans already wait for their parents; submit the parents first")
        self._db.insert("orphans", id=item.id, lacks=lacks, event=to_json(item.event), since=now)
