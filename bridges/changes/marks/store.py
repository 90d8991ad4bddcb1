"""Stores the labels of files in Prime's database, with a copy in memory that any thread may read.

A key is a file's path in the tree if it lies in one of the Zoo's own folders, which `[paths]` and a restore can move.
In a folder of the operator's it is the path on the disk, which outlasts that folder's name.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from bridges.changes.entry import is_within, join
from bus.labels import Labels
from zoolib.database import Database, Schema

SCHEMA = Schema(
    "marks",
    [
        """
        CREATE TABLE marks (
            key BLOB PRIMARY KEY, labels TEXT NOT NULL, size INTEGER NOT NULL, stamp INTEGER NOT NULL,
            digest BLOB NOT NULL) WITHOUT ROWID;
        CREATE TABLE marks_replaced (
            task TEXT NOT NULL, key BLOB NOT NULL, digest BLOB NOT NULL, labels TEXT NOT NULL,
            PRIMARY KEY (task, key, digest)) WITHOUT ROWID;
        CREATE TABLE marks_unsettled (
            id INTEGER PRIMARY KEY AUTOINCREMENT, keys TEXT NOT NULL, labels TEXT NOT NULL, since INTEGER NOT NULL);
        CREATE TABLE marks_folders (name TEXT PRIMARY KEY, key BLOB NOT NULL);
        CREATE TABLE marks_began (at REAL NOT NULL)
        """
    ],
)

_labels = lru_cache(1024)(Labels.load)  # So that the files of one command share one object.


@dataclass(slots=True)
class Mark:
    """The labels of one version of a file, or of a folder's name."""

    labels: Labels
    size: int = 0
    stamp: int = 0  # Of its inode and times. While that holds, its bytes need not be read.
    digest: bytes = b""  # Of its bytes, if those are known.


class MarkStore:
    def __init__(self, db: Database) -> None:
        self.db, self.count = db, 0
        self._marks: dict[str, dict[str, Mark]] = {}  # By folder and name.
        self._outside: dict[str, dict[str, Mark]] = {}  # Those of them with that label.
        db.migrate(SCHEMA)
        for key, labels, *version in db.run("SELECT * FROM marks"):
            self._index(os.fsdecode(key), Mark(_labels(labels), *version))

    def get(self, key: str) -> Mark | None:
        folder, _, name = key.rpartition("/")
        return self._marks.get(folder, {}).get(name)

    def beneath(self, key: str, *, outside: bool = False, deep: bool = True) -> Iterator[tuple[str, Mark]]:
        """Yield the marks beneath a folder, or only those with `outside`. The empty key stands for all."""
        index, prefix = self._outside if outside else self._marks, key and f"{key}/"
        for folder in [each for each in list(index) if each == key or each.startswith(prefix)] if deep else [key]:
            yield from ((join(folder, name), mark) for name, mark in index.get(folder, {}).copy().items())

    def put(self, marks: Mapping[str, Mark | None]) -> None:
        rows = [(os.fsencode(key), m.labels.dump(), m.size, m.stamp, m.digest) for key, m in marks.items() if m]
        gone = [(os.fsencode(key),) for key, mark in marks.items() if not mark and self.get(key)]
        for key, mark in marks.items():
            self._index(key, mark)
        if rows or gone:
            with self.db.transaction():
                self.db.connection.executemany("REPLACE INTO marks VALUES (?, ?, ?, ?, ?)", rows)
                self.db.connection.executemany("DELETE FROM marks WHERE key = ?", gone)

    def _index(self, key: str, mark: Mark | None) -> None:
        folder, _, name = key.rpartition("/")
        self.count += (mark is not None) - (self.get(key) is not None)
        for index, belongs in ((self._marks, True), (self._outside, mark and mark.labels.outside)):
            if mark and belongs:
                index.setdefault(folder, {})[name] = mark
            elif index.get(folder, {}).pop(name, None) and not index[folder]:
                del index[folder]

    # The versions that an undo could bring back.

    def note_replaced(self, rows: Iterable[tuple[str, str, bytes, Labels]]) -> None:
        """Keep the labels of what tasks have replaced. Each row has a task, a key and a digest.

        Versions with the same bytes cannot be told apart, so they share their labels.
        """
        sql = "SELECT labels FROM marks_replaced WHERE task = ? AND key = ? AND digest = ?"
        for task, key, digest, labels in rows:
            known = self.db.value(sql, *(version := (task, os.fsencode(key), digest)))
            joined = _labels(known) | labels if known else labels
            self.db.run("REPLACE INTO marks_replaced VALUES (?, ?, ?, ?)", *version, joined.dump())

    def replaced_by(self, task: str) -> dict[tuple[str, bytes], Labels]:
        rows = self.db.run("SELECT key, digest, labels FROM marks_replaced WHERE task = ?", task)
        return {(os.fsdecode(key), digest): _labels(labels) for key, digest, labels in rows}

    def replacing_tasks(self) -> set[str]:
        return {task for (task,) in self.db.run("SELECT DISTINCT task FROM marks_replaced")}

    def forget_replaced(self, task: str) -> None:
        self.db.run("DELETE FROM marks_replaced WHERE task = ?", task)

    # The places that may hold files whose labels are not stored yet.

    def note_unsettled(self, id: int | None, keys: Collection[str], labels: Labels, since: int) -> int:
        values = id, json.dumps(list(keys)), labels.dump(), since
        return self.db.run("REPLACE INTO marks_unsettled VALUES (?, ?, ?, ?)", *values).lastrowid or 0

    def unsettled(self) -> list[tuple[int, list[str], Labels, int]]:
        rows = self.db.run("SELECT * FROM marks_unsettled")
        return [(id, json.loads(keys), _labels(labels), since) for id, keys, labels, since in rows]

    def note_settled(self, id: int) -> None:
        self.db.run("DELETE FROM marks_unsettled WHERE id = ?", id)

    def begin(self, now: float) -> bool:
        """Note that files have labels from now on. Give False if they had already."""
        return not self.db.value("SELECT 1 FROM marks_began") and bool(self.db.insert("marks_began", at=now))

    # The operator's folders.

    def folders(self) -> dict[str, str]:
        """Give the key that each name has last stood for."""
        return {name: os.fsdecode(key) for name, key in self.db.run("SELECT * FROM marks_folders")}

    def note_folder(self, name: str, key: str | None) -> None:
        self.db.run("DELETE FROM marks_folders WHERE name = ?", name)
        if key:
            self.db.insert("marks_folders", name=name, key=os.fsencode(key))

    def move(self, old: str, new: str) -> None:
        """Give the labels beneath one key to the same paths beneath another."""
        moved = dict(self.beneath(old))
        with self.db.transaction():
            self.put(dict.fromkeys(moved) | {new + key.removeprefix(old): mark for key, mark in moved.items()})
            for id, keys, labels, _ in self.unsettled():
                if inner := [new + key.removeprefix(old) for key in keys if is_within(key, [old])]:
                    self.note_unsettled(id, [*keys, *inner], labels, 0)
