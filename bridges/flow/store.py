"""Stores each conversation's labels, and what a task may send out though it has both."""

import hashlib
from collections.abc import Callable, Iterable
from functools import reduce

from bus.labels import NONE, Labels
from zoolib.database import Database, Schema

MAX_LINKS = 200_000  # Of one task. Past them, a new link is as good as unseen.
_UNKNOWN = "a conversation from before the upgrade"

SCHEMA = Schema(
    "flow",
    [
        """
        CREATE TABLE flow_labels (
            thread TEXT NOT NULL, soul TEXT NOT NULL, labels TEXT NOT NULL, updated REAL NOT NULL,
            PRIMARY KEY (thread, soul)) WITHOUT ROWID;
        CREATE TABLE flow_links (thread TEXT NOT NULL, link INTEGER NOT NULL, PRIMARY KEY (thread, link)) WITHOUT ROWID;
        CREATE TABLE flow_tasks (thread TEXT PRIMARY KEY, links INTEGER NOT NULL, updated REAL NOT NULL);
        CREATE TABLE flow_allowed (thread TEXT NOT NULL, party TEXT NOT NULL, PRIMARY KEY (thread, party));
        CREATE TABLE flow_began (at REAL NOT NULL)
        """
    ],
)


class FlowStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def begin(self, conversations: Callable[[], Iterable[tuple[str, str]]], now: float) -> None:
        """Give both labels, once, to the conversations that are older than labels. What they have read is unknown."""
        if not self._db.value("SELECT 1 FROM flow_began"):
            with self._db.transaction():
                self._db.insert("flow_began", at=now)
                for soul, thread in conversations():
                    self.keep(soul, thread, Labels(_UNKNOWN, _UNKNOWN), now)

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

    def unchanged_since(self, before: float) -> list[tuple[str, str]]:
        """List each soul and thread whose labels are that old."""
        return self._db.run("SELECT soul, thread FROM flow_labels WHERE updated < ?", before).fetchall()

    def tasks_unchanged_since(self, before: float) -> list[str]:
        return [thread for (thread,) in self._db.run("SELECT thread FROM flow_tasks WHERE updated < ?", before)]

    def forget_task(self, thread: str) -> None:
        """Forget a task's links and what it was allowed."""
        with self._db.transaction():
            for table in ("flow_tasks", "flow_links", "flow_allowed"):
                self._db.run(f"DELETE FROM {table} WHERE thread = ?", thread)

    def _touch(self, thread: str, links: int, now: float) -> None:
        sql = "INSERT INTO flow_tasks VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET links = links + ?2, updated = ?3"
        self._db.run(sql, thread, links, now)


def _digest(link: str) -> int:
    return int.from_bytes(hashlib.sha256(link.encode(errors="replace")).digest()[:8], signed=True)
