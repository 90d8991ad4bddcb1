"""Opens the one SQLite database. Each module that declares a `Schema` owns its tables and their migrations."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoolib.errors import UsageError, ZooError
from zoolib.syncer import Syncer

FORMAT = 1
Row = dict[str, Any]


@dataclass(frozen=True)
class Schema:
    """The migrations of one owner's tables.

    Step n takes them from version n to n + 1. A released step is never edited.
    """

    name: str  # As stored in the `part` column of `formats`.
    steps: Sequence[str]


class Database:
    """A connection to the database. A commit survives a crash at once, and a power cut once `synced` has returned."""

    def __init__(self, path: Path, *, readonly: bool = False, follows: bool = False, threads: bool = False) -> None:
        """Open the database.

        A reader that `follows` waits for new rows, so it takes older tables as they are, and never a copy.
        With `threads` any thread may use it, one at a time.
        """
        self.path = path
        self._readonly = readonly
        self._follows, self._is_copy = follows, False
        self._depth = 0
        self._after_commit: list[Callable[[], None]] = []
        self._syncer: Syncer | None = None
        self._synced_changes = 0
        try:
            self._open(threads)
        except sqlite3.DatabaseError as error:
            raise ZooError(f"{path} cannot be opened: {error}. Check the disk, or restore a backup.") from None

    def _open(self, threads: bool) -> None:
        if not self._readonly and not self.path.exists():
            self.path.touch(0o600)
        uri = f"{self.path.absolute().as_uri()}?mode={'ro' if self._readonly else 'rw'}"
        self.connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=5, check_same_thread=not threads)
        self._refuse_newer("database", self.value("PRAGMA user_version"), FORMAT)
        if not self._readonly:
            self.connection.executescript(
                f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version = {FORMAT};
                PRAGMA journal_size_limit = 8000000; PRAGMA secure_delete = ON;
                CREATE TABLE IF NOT EXISTS formats (part TEXT PRIMARY KEY, version INTEGER NOT NULL);"""
            )

    def migrate(self, schema: Schema) -> None:
        """Bring a schema's tables up to date. A reader that finds older ones goes on with a copy of its own."""
        version = self.value("SELECT version FROM formats WHERE part = ?", schema.name) or 0
        self._refuse_newer(schema.name, version, len(schema.steps))
        if version == len(schema.steps) or self._follows or (self._readonly and not version):
            return
        if self._readonly and not self._is_copy:
            original, self.connection = self.connection, sqlite3.connect("", isolation_level=None)
            original.backup(self.connection)
            original.close()
            self._is_copy = True
        try:
            self.connection.executescript(f"BEGIN IMMEDIATE; {';'.join(schema.steps[version:])};")
            self.run("REPLACE INTO formats VALUES (?, ?)", schema.name, len(schema.steps))
            self.connection.commit()
        except sqlite3.Error as error:
            self.connection.rollback()
            raise ZooError(
                f"{self.path} cannot be brought to {schema.name} format {len(schema.steps)}: {error}. "
                "Those tables are as they were."
            ) from None

    def has(self, schema: Schema) -> bool:
        """Whether the schema's tables have been made. A reader must ask, since it cannot make them."""
        return bool(self.value("SELECT version FROM formats WHERE part = ?", schema.name))

    def _refuse_newer(self, name: str, found: int, known: int) -> None:
        if found > known:
            raise UsageError(
                f"{self.path} holds {name} format {found}, but this version knows only {known}. Upgrade the Zoo."
            )

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self.connection.execute(sql, values)

    def rows(self, sql: str, *values: object) -> list[Row]:
        cursor = self.run(sql, *values)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]

    def row(self, sql: str, *values: object) -> Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def value(self, sql: str, *values: object) -> Any:
        found = self.run(sql, *values).fetchall()
        return found[0][0] if found else None

    def insert(self, table: str, /, **values: object) -> int:
        sql = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        return self.run(sql, *values.values()).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all of the block's changes, or none. Blocks may nest, and must not await."""
        mark = len(self._after_commit)
        self.run("SAVEPOINT block" if self._depth else "BEGIN IMMEDIATE")
        self._depth += 1
        try:
            yield
            self.run("RELEASE block" if self._depth > 1 else "COMMIT")
        except BaseException:
            del self._after_commit[mark:]
            if self._depth == 1:
                self.connection.rollback()
            elif self.connection.in_transaction:
                self.run("ROLLBACK TO block")
                self.run("RELEASE block")
            raise
        finally:
            self._depth -= 1
        if not self._depth:
            committed, self._after_commit = self._after_commit, []
            for callback in committed:
                callback()

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Call back once the current transaction has committed, or now if there is none."""
        if self._depth:
            self._after_commit.append(callback)
        else:
            callback()

    async def synced(self) -> None:
        """Wait until every commit so far is on the disk."""
        wanted = self.connection.total_changes
        if self._synced_changes < wanted:
            # Closing a descriptor drops this process's locks on the file. SQLite keeps none on its log.
            self._syncer = self._syncer or Syncer(f"{self.path}-wal")
            await self._syncer.sync()
            self._synced_changes = max(self._synced_changes, wanted)

    def close(self) -> None:
        if self._syncer:
            self._syncer.close()
            self._syncer = None
        self.connection.close()
