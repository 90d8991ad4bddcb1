"""Keeps the records of changes, the earlier bytes and each folder's index, in a database of their own.

Bytes are kept in blocks that are named by their hash, so each is there once. The methods block, and any thread may call
them. Prime's own database would hold up its event loop.
"""

import hashlib
import json
import os
import shutil
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from bridges.changes.disk import Top, top_of
from bridges.changes.entry import Author, Change, Entry, Kind
from bridges.host.paths import Roots
from zoolib.database import Database, Row, Schema
from zoolib.errors import UsageError, ZooError

BLOCK_BYTES = 1 << 20
ROW_BYTES = 400  # What a row counts for against the bound.
SPARE_BYTES = 256 << 20  # So much of the disk is left free, or a twentieth of a small one.
_NAME_CHARS = 48
_BATCH_BYTES = 4 << 20
_TIGHT = json.JSONEncoder(separators=(",", ":"))

SCHEMA = Schema(
    "changes",
    [
        """
        CREATE TABLE blocks (name TEXT PRIMARY KEY, data BLOB NOT NULL);
        CREATE TABLE entries (root BLOB, path BLOB, entry TEXT NOT NULL, PRIMARY KEY (root, path)) WITHOUT ROWID;
        CREATE TABLE records (
            id INTEGER PRIMARY KEY AUTOINCREMENT, task TEXT NOT NULL, soul TEXT NOT NULL, run INTEGER NOT NULL,
            helper TEXT NOT NULL, routine INTEGER NOT NULL, kind TEXT NOT NULL, folder TEXT NOT NULL,
            root BLOB NOT NULL, began REAL NOT NULL, alive REAL NOT NULL, weight INTEGER NOT NULL DEFAULT 0,
            places TEXT);
        CREATE INDEX records_by_task ON records (task);
        CREATE INDEX open_records ON records (id) WHERE places NOT NULL;
        CREATE TABLE changes (
            id INTEGER PRIMARY KEY, record INTEGER NOT NULL, path BLOB NOT NULL, before TEXT, after TEXT,
            mark TEXT NOT NULL);
        CREATE INDEX changes_by_record ON changes (record);
        CREATE TABLE commands (root BLOB PRIMARY KEY, latest REAL NOT NULL) WITHOUT ROWID
        """,
        "CREATE INDEX unkept_changes ON changes (path) WHERE json_type(after, '$[5]') = 'null'",
        "ALTER TABLE records ADD top_inode TEXT NOT NULL DEFAULT '0'",  # It may need all 64 bits.
        "ALTER TABLE records ADD is_mounted INTEGER NOT NULL DEFAULT 0",
    ],
)
# A file that a change left while there was no room is known only by its inode, which an undo replaces. So its bytes are
# named once they are kept. It is given their name, the path, and the entry up to its inode.
_FILL_IN = """UPDATE changes SET after = json_set(after, '$[5]', ?)
    WHERE path = ? AND json_type(after, '$[5]') = 'null' AND instr(after, ?) = 1"""


@dataclass(frozen=True)
class Record:
    """One call's work in one top folder."""

    id: int
    author: Author
    kind: Kind
    folder: str  # The top folder's name, and where it lay.
    root: Path
    began: float
    alive: float  # When it was last known to be under way.
    places: frozenset[str]  # What it may change. A record that is closed has none.
    top: Top


@dataclass(frozen=True)
class Usage:
    """What one task has in the store."""

    task: str
    latest: float
    weight: int
    is_routine: bool
    has_commands: bool


def store_path(roots: Roots) -> Path:
    return roots.private / "changes.db"


def note_gap(store: Path) -> None:
    """Note that files may have changed, up to now, without any waiting approval hearing of it."""
    Path(f"{store}-gap").touch(0o600)


def has_gap_since(store: Path, moment: float) -> bool:
    return (note := Path(f"{store}-gap")).exists() and note.stat().st_mtime >= moment


class Store:
    def __init__(self, path: Path, *, readonly: bool = False) -> None:
        self.path = path
        self._db, self._lock = Database(path, readonly=readonly, threads=True), threading.RLock()
        self._unsaved: dict[str, bytes] = {}
        self._unsaved_bytes = 0
        self._fresh: set[str] = set()  # Blocks that no row names yet.
        self._adding = 0
        if not readonly and not self._db.has(SCHEMA):
            self._db.connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        self._db.migrate(SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    # Bytes.

    @contextmanager
    def adding(self) -> Iterator[None]:
        """Keep what is `put` during the block from being collected, though no row names it yet."""
        with self._lock:
            self._adding += 1
        try:
            yield
        finally:
            with self._lock:
                self._adding -= 1
                if not self._adding:
                    self._fresh.clear()

    def put(self, blocks: Iterable[bytes]) -> str:
        """Keep a file's blocks, and give its `content`."""
        names = []
        for block in blocks:
            names.append(name := _name(block))
            with self._lock:
                self._fresh.add(name)
                if name in self._unsaved or self._db.value("SELECT 1 FROM blocks WHERE name = ?", name):
                    continue
            is_dense = len(block) > 16_384 and len(zlib.compress(block[-4096:], 1)) > 4000
            packed = zlib.compress(block, 0 if is_dense else 1)
            with self._lock:
                self._unsaved[name] = packed
                self._unsaved_bytes += len(packed)
                if self._unsaved_bytes > _BATCH_BYTES:
                    with self._writing():
                        pass
        return "".join(names)

    def blocks(self, content: str) -> Iterator[bytes]:
        for name in _names(content):
            with self._lock:
                packed = self._unsaved.get(name) or self._db.value("SELECT data FROM blocks WHERE name = ?", name)
            try:
                block = zlib.decompress(packed or b"")
            except zlib.error:
                block = b""
            if _name(block) != name:
                raise ZooError(f"{self._db.path} has lost a part of a file that it kept; check the disk")
            yield block

    def read(self, entry: Entry | None) -> bytes:
        return b"".join(self.blocks(entry.content or "")) if entry else b""

    # The index and the records.

    def entries(self, root: Path) -> Iterator[tuple[str, Entry]]:
        with self._lock:
            rows = self._db.run("SELECT path, entry FROM entries WHERE root = ?", bytes(root)).fetchall()
        return ((os.fsdecode(path), Entry(*json.loads(entry))) for path, entry in rows)

    def save(self, root: Path, entries: Sequence[tuple[str, Entry | None]], made: Sequence[tuple[int, Change]]) -> None:
        """Bring a folder's index up to date, and add the changes of some records, in one step."""
        top, weights = bytes(root), dict.fromkeys((record for record, _ in made), 0)
        rows = [(top, os.fsencode(path), _packed(entry)) for path, entry in entries]
        changes = [(id, os.fsencode(c.path), _packed(c.before), _packed(c.after), c.mark) for id, c in made]
        kept = [(e.content, os.fsencode(p), f"{_TIGHT.encode(e[:4])[:-1]},") for p, e in entries if e and e.content]
        for record, change in made:
            weights[record] += ROW_BYTES + sum(e.size for e in (change.before, change.after) if e and e.content)
        with self._writing() as sql:
            sql.executemany("REPLACE INTO entries VALUES (?, ?, ?)", (row for row in rows if row[2]))
            sql.executemany("DELETE FROM entries WHERE root = ? AND path = ?", (r[:2] for r in rows if not r[2]))
            sql.executemany(_FILL_IN, kept)
            sql.executemany("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?)", changes)
            sql.executemany("UPDATE records SET weight = weight + ?2 WHERE id = ?1", weights.items())

    def begin(self, author: Author, kind: Kind, folder: str, root: Path, places: Iterable[str], now: float) -> Record:
        """Open a record. When this returns, it and all that it needs would outlast a power cut."""
        places, top = frozenset(places), top_of(root)
        with self._writing() as sql:
            values = (*astuple(author), kind, folder, bytes(root), now, now, json.dumps(sorted(places)))
            insert = "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?)"
            id = sql.execute(insert, (*values, str(top.inode), top.is_mounted)).lastrowid
            if kind == "command":
                sql.execute("REPLACE INTO commands VALUES (?, ?)", (bytes(root), now))
        with open(f"{self._db.path}-wal", "rb") as log:
            os.fdatasync(log.fileno())
        return Record(id or 0, author, kind, folder, root, now, now, places, top)

    def note_alive(self, records: Iterable[Record], now: float) -> None:
        with self._writing() as sql:
            alive = ((now, record.id) for record in records)
            sql.executemany("UPDATE records SET alive = ? WHERE id = ? AND places NOT NULL", alive)

    def end(self, record: Record, now: float) -> None:
        with self._writing() as sql:
            sql.execute("UPDATE records SET places = NULL, alive = ? WHERE id = ?", (now, record.id))
            sql.execute("DELETE FROM records WHERE id = ? AND NOT weight", (record.id,))

    def open_records(self) -> list[Record]:
        return list(map(_record, self._rows("SELECT * FROM records WHERE places NOT NULL ORDER BY id")))

    def records(self, task: str) -> list[Record]:
        return list(map(_record, self._rows("SELECT * FROM records WHERE task = ? ORDER BY id", task)))

    def changes(self, records: Iterable[Record]) -> list[Change]:
        """List the changes of these records, in the order in which they were seen."""
        sql = "SELECT * FROM changes WHERE record IN (SELECT value FROM json_each(?)) ORDER BY id"
        return [
            Change(os.fsdecode(r["path"]), _entry(r["before"]), _entry(r["after"]), r["mark"], (r["record"],))
            for r in self._rows(sql, json.dumps([record.id for record in records]))
        ]

    def tasks(self) -> set[str]:
        return {row["task"] for row in self._rows("SELECT DISTINCT task FROM records")}

    def latest(self, limit: int, *, with_runs: bool) -> list[Row]:
        """List the latest tasks that have changed a file, oldest first. `with_runs` adds runs that served no task."""
        sql = """SELECT task, max(alive) AS changed, group_concat(DISTINCT soul) AS souls,
            group_concat(DISTINCT folder) AS folders FROM records WHERE weight AND kind != 'undo'
            AND (? OR task NOT LIKE 'run-%') GROUP BY task ORDER BY min(routine), changed DESC LIMIT ?"""
        return sorted(self._rows(sql, with_runs, limit), key=lambda row: row["changed"])

    def task_named(self, start: str) -> str | None:
        """Find the one task with changes whose id starts like this."""
        sql = "SELECT DISTINCT task FROM records WHERE substr(task, 1, length(?1)) = ?1 ORDER BY task LIMIT 2"
        found: list[str] = [row["task"] for row in self._rows(sql, start)]
        if start.startswith("run-"):  # A number is whole.
            return start if start in found else None
        if len(found) > 1 and found[0] != start:
            raise UsageError(f"the ids of several tasks start with {start[:64]!r}; give more of it")
        return found[0] if found else None

    # Room.

    def used(self) -> int:
        with self._lock:
            return self._pages("page_count") - self._pages("freelist_count") + self._unsaved_bytes

    def room_on_disk(self) -> int:
        with self._lock:
            disk = shutil.disk_usage(self._db.path)
            return disk.free + self._pages("freelist_count") - min(SPARE_BYTES, disk.total // 20)

    def usage(self) -> list[Usage]:
        """List the tasks that have no open record, oldest first."""
        sql = """SELECT task, max(alive) AS latest, sum(weight), min(routine), max(kind = 'command') FROM records
            GROUP BY task HAVING NOT count(places) ORDER BY latest"""
        return [Usage(*row.values()) for row in self._rows(sql)]

    def indexed(self) -> dict[Path, float]:
        """Give each folder that has an index, with the time of its latest command."""
        sql = "SELECT root, latest FROM (SELECT DISTINCT root FROM entries) LEFT JOIN commands USING (root)"
        return {Path(os.fsdecode(row["root"])): row["latest"] or 0 for row in self._rows(sql)}

    def drop_index(self, root: Path) -> None:
        with self._writing() as sql:
            for table in ("entries", "commands"):
                sql.execute(f"DELETE FROM {table} WHERE root = ?", (bytes(root),))

    def drop_tasks(self, tasks: Iterable[str]) -> None:
        with self._writing() as sql:
            for task in tasks:
                if not self._db.value("SELECT count(places) FROM records WHERE task = ?", task):
                    sql.execute("DELETE FROM changes WHERE record IN (SELECT id FROM records WHERE task = ?)", (task,))
                    sql.execute("DELETE FROM records WHERE task = ?", (task,))

    def collect(self) -> None:
        """Remove the blocks that nothing names, and give their room back to the disk."""
        with self._lock:
            with self._writing() as sql:
                named = set(self._fresh)
                for column, table in (("entry", "entries"), ("before", "changes"), ("after", "changes")):
                    for (content,) in sql.execute(f"SELECT json_extract({column}, '$[5]') FROM {table}"):
                        named.update(_names(content or ""))
                unnamed = [row for row in sql.execute("SELECT name FROM blocks") if row[0] not in named]
                sql.executemany("DELETE FROM blocks WHERE name = ?", unnamed)
            with suppress(sqlite3.OperationalError):  # Shrinking takes room too. The free pages are used anyway.
                self._db.connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")

    def _pages(self, pragma: str) -> int:
        return int(self._db.value(f"PRAGMA {pragma}") * self._db.value("PRAGMA page_size"))

    def _rows(self, sql: str, *values: object) -> list[Row]:
        with self._lock:
            return self._db.rows(sql, *values)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """Begin a transaction, which first saves the blocks that wait, so no row can name one that is not there."""
        with self._lock:
            try:
                with self._db.transaction():
                    blocks = self._unsaved.items()
                    self._db.connection.executemany("INSERT OR IGNORE INTO blocks VALUES (?, ?)", blocks)
                    yield self._db.connection
            except sqlite3.OperationalError as error:
                raise ZooError(f"the record of changes cannot be written: {error}; check its disk") from None
            self._unsaved, self._unsaved_bytes = {}, 0


def content_of(blocks: Iterable[bytes]) -> str:
    """Give the `content` that these blocks would have in the store."""
    return "".join(map(_name, blocks))


def _name(block: bytes) -> str:
    return hashlib.sha256(block).hexdigest()[:_NAME_CHARS]


def _names(content: str) -> Iterator[str]:
    return (content[start : start + _NAME_CHARS] for start in range(0, len(content), _NAME_CHARS))


def _packed(entry: Entry | None) -> str | None:
    return _TIGHT.encode(entry) if entry else None


def _entry(packed: str | None) -> Entry | None:
    return Entry(*json.loads(packed)) if packed else None


def _record(row: Row) -> Record:
    author = Author(row["task"], row["soul"], row["run"], row["helper"], bool(row["routine"]))
    root, places = Path(os.fsdecode(row["root"])), frozenset(json.loads(row["places"] or "[]"))
    top = Top(int(row["top_inode"]), bool(row["is_mounted"]))
    return Record(row["id"], author, row["kind"], row["folder"], root, row["began"], row["alive"], places, top)
