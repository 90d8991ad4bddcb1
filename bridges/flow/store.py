"""Stores each conversation's labels, and what a task may send out though it has both."""

import hashlib
from collections.abc import Iterable
from functools import reduce

from bus.labels import NONE, Labels
from zoolib.database import Database, Schema

MAX_LINKS = 200_000  # Of one task. Past them, a new link is as good as unseen.
_OLD = '{"outside": "a conversation from before the upgrade", "private": "a conversation from before the upgrade"}'

SCHEMA = Schema(
    "flow",
    [
        f"""
        CREATE TABLE flow_labels (
            thread TEXT NOT NULL, soul TEXT NOT NULL, labels TEXT NOT NULL, updated REAL NOT NULL,
            PRIMARY KEY (thread, soul)) WITHOUT ROWID;
        CREATE TABLE flow_links (thread TEXT NOT NULL, link INTEGER NOT NULL, PRIMARY KEY (thread, link)) WITHOUT ROWID;
        CREATE TABLE flow_tasks (thread TEXT PRIMARY KEY, links INTEGER NOT NULL, updated REAL NOT NULL);
        CREATE TABLE flow_allowed (thread TEXT NOT NULL, party TEXT NOT NULL, PRIMARY KEY (thread, party));
        INSERT INTO flow_labels SELECT thread, soul, '{_OLD}', updated FROM conversations
        """
    ],
)


class FlowStore:
    """Needs the table of conversations, since those that are older than it get both labels."""

    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def labels(self, soul: str, thread: str) -> Labels:
        return Labels.load(self._db.value("SELECT labels FROM flow_labels WHERE thread = ? AND soul = ?", thread, soul))

    def labels_of_task(self, thread: str) -> Labels:
        rows = self._db.run("SELECT labels FROM flow_labels WHERE thread = ? ORDER BY updated", thread)
        return reduce(Labels.__or__, (Labels.load(labels) for (labels,) in rows), NONE)

    def keep(self, soul: str, thread: str, labels: Labels, now: float) -> None:
        if labels:
            self._db.run("REPLACE INTO flow_labels VALUES (?, ?, ?, ?)", thread, soul, labels.dump(), now)
        else:
            self._db.run("DELETE FROM flow_labels WHERE thread = ? AND soul = ?", thread, soul)

    def add_links(self, thread: str, links: Iterable[str], now: float) -> None:
        if (self._db.value("SELECT links FROM flow_tasks WHERE thread = ?", thread) or 0) < MAX_LINKS:
            with self._db.transaction():
                rows = [(thread, _digest(link)) for link in links]
                added = self._db.connection.executemany("INSERT OR IGNORE INTO flow_links VALUES (?, ?)", rows).rowcount
                self._touch(thread, added, now)

    def has_link(self, thread: str, link: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM flow_links WHERE thread = ? AND link = ?", thread, _digest(link)))

    def allow(self, thread: str, party: str, now: float) -> None:
        with self._db.transaction():
            self._db.run("REPLACE INTO flow_allowed VALUES (?, ?)", thread, party)
            self._touch(thread, 0, now)

    def is_allowed(self, thread: str, party: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM flow_allowed WHERE thread = ? AND party = ?", thread, party))

    def forget_allowed(self, thread: str) -> None:
        self._db.run("DELETE FROM flow_allowed WHERE thread = ?", thread)

    def prune(self, before: float, lasting: str, links_before: float) -> None:
        """Forget old labels, but not those under `lasting`, nor any whose conversation or work is still there."""
        is_over = "thread NOT IN (SELECT thread FROM open_requests)"
        with self._db.transaction():
            self._db.run(
                f"""DELETE FROM flow_labels WHERE updated < ? AND thread != ? AND {is_over} AND NOT EXISTS (
                    SELECT 1 FROM conversations WHERE (soul, thread) = (flow_labels.soul, flow_labels.thread))""",
                *(before, lasting),
            )
            sql = f"DELETE FROM flow_tasks WHERE updated < ? AND {is_over} RETURNING thread"
            gone = self._db.run(sql, links_before).fetchall()
            for table in ("flow_links", "flow_allowed"):
                self._db.connection.executemany(f"DELETE FROM {table} WHERE thread = ?", gone)

    def _touch(self, thread: str, links: int, now: float) -> None:
        sql = "INSERT INTO flow_tasks VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET links = links + ?2, updated = ?3"
        self._db.run(sql, thread, links, now)


def _digest(link: str) -> int:
    return int.from_bytes(hashlib.sha256(link.encode(errors="replace")).digest()[:8], signed=True)
