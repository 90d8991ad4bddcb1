"""Reads a home, running or not, as a stream of items. It takes no lock that would hold the Zoo up."""

import io
import json
import os
import shutil
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from bridges.host.paths import Home, Roots
from prime.backup.contents import DATABASE, ROOT_NAMES, TOOLS, Selection, is_vital
from prime.backup.item import LEFT_OUT, MAX_FILE_BYTES, Item, scratch_file
from prime.home import losses
from zoolib.errors import Denied, ZooError
from zoolib.folder import Folder, Missing

COPY_PREFIX = "backup-copy-"  # Of a database's copy in `run/`. SQLite needs it to have a name.
_SQLITE = b"SQLite format 3\0"
_SQLITE_SIDES = ("-wal", "-shm", "-journal")
_FIRST = ("shared-rw/inbox", "shared-rw/signals", "private/audit.checkpoint", DATABASE)
_TRIES = 5


@dataclass(frozen=True)
class _Found:
    name: str
    folder: Folder
    path: str
    info: os.stat_result


class Snapshot:
    def __init__(
        self, home: Home, roots: Roots, selection: Selection, tools: Sequence[str], avoid: Sequence[Path] = ()
    ) -> None:
        self._home, self._roots, self._selection = home, roots, selection
        self._places = {ROOT_NAMES[key]: path.resolve() for key, path in vars(roots).items()}
        self._places |= {_tool_name(tool): Path(tool).expanduser().resolve() for tool in tools}
        self._places["zoo.toml"] = home.settings_file.resolve()
        self._elsewhere = {home.root, *self._places.values(), *(path.resolve() for path in avoid)}
        self.left_out = dict(selection.left_out)
        self.unread: list[str] = []  # Those of them that hold data, and that the operator meant to be held.

    def items(self) -> Iterator[Item]:
        """Yield each file and folder, and last the list of what was left out.

        Work flows from dropped files to the database, and from there to other files. They are read in that order, so
        whatever moves on meanwhile is caught twice and never missed. The audit checkpoint must not be newer than its
        log.
        """
        seen = set()
        for found in self._search():
            if found.name not in seen:
                seen.add(found.name)
                yield from self._read(found)
        losses.require_whole(self._roots)  # It may have gone meanwhile.
        listing = json.dumps(self.left_out, indent=1, sort_keys=True).encode()
        yield Item(LEFT_OUT, 0o600, 0, len(listing), io.BytesIO(listing))

    def _search(self) -> Iterator[_Found]:
        for name in _FIRST:
            root, _, path = name.partition("/")
            yield from self._visit(name, Folder(self._places[root]), path)
        for name, place in self._places.items():
            if self._selection.wants(name) and not place.exists():
                self._leave_out(name, f"{place} does not exist")
            yield from self._visit(name, Folder(place.parent), place.name)
        for name in sorted(set(os.listdir(self._home.root)) - set(self._places)):
            if (self._home.root / name).resolve() not in self._elsewhere:
                yield from self._visit(name, Folder(self._home.root), name)

    def _visit(self, name: str, folder: Folder, path: str) -> Iterator[_Found]:
        if not self._selection.wants(name):
            return
        try:
            info = folder.stat(path)
            inside = set(folder.names(path)) if stat.S_ISDIR(info.st_mode) else set()
        except ZooError as error:
            if not isinstance(error, Missing):
                self._leave_out(name, error)
            return
        yield _Found(name, folder, path, info)
        for child in sorted(inside):
            is_side = child.endswith(_SQLITE_SIDES) and _is_database(folder, f"{path}/{child.rpartition('-')[0]}")
            if not is_side and folder.root / path / child not in self._elsewhere:
                yield from self._visit(f"{name}/{child}", folder, f"{path}/{child}")

    def _read(self, found: _Found) -> Iterator[Item]:
        mode, modified = found.info.st_mode & 0o777, found.info.st_mtime_ns
        if stat.S_ISDIR(found.info.st_mode):
            yield Item(found.name, mode, modified)
        elif not stat.S_ISSOCK(found.info.st_mode) and (copy := self._copy(found)):
            with copy:
                size = copy.seek(0, os.SEEK_END)
                copy.seek(0)
                yield Item(found.name, mode, modified, size, copy)

    def _copy(self, found: _Found) -> IO[bytes] | None:
        try:
            if found.info.st_size > MAX_FILE_BYTES:
                raise ZooError(f"it is larger than {MAX_FILE_BYTES >> 30} GiB")
            if found.name == DATABASE or _is_database(found.folder, found.path):
                return self._copy_database(found)
            return self._copy_file(found)
        except Missing:
            return None
        except _ScratchFailed as failure:
            raise ZooError(f"{self._home.run} cannot hold a copy of {found.name}: {failure}") from None
        except ZooError as error:
            self._leave_out(found.name, error)
            return None

    def _copy_file(self, found: _Found) -> IO[bytes]:
        """Copy a file, trying again while it changes. Of one that keeps growing, it takes the start."""
        copy = scratch_file(self._home.run)
        for _ in range(_TRIES):
            with found.folder.open(found.path) as file, _scratch_errors():
                before = os.fstat(file.fileno())
                copy.seek(0)
                shutil.copyfileobj(file, copy)
                copy.truncate()
                if os.fstat(file.fileno()).st_ctime_ns == before.st_ctime_ns:
                    break
        return copy

    def _copy_database(self, found: _Found) -> IO[bytes]:
        for side in (found.path + ending for ending in _SQLITE_SIDES):
            if found.folder.exists(side) and not stat.S_ISREG(found.folder.stat(side).st_mode):
                raise ZooError(f"{side} is a link or a special file")
        copy = NamedTemporaryFile(prefix=COPY_PREFIX, dir=self._home.run)  # noqa: SIM115 - `_read` closes it.
        try:
            _back_up(found.folder.root / found.path, copy.name)
        except sqlite3.Error as error:
            copy.close()
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise _ScratchFailed(error) from None
            raise ZooError(f"SQLite cannot read it: {error}") from None
        return copy

    def _leave_out(self, name: str, why: object) -> None:
        if is_vital(name):
            raise ZooError(f"{name} cannot be read: {why}")
        self.left_out[name] = str(why)
        if isinstance(why, ZooError) and not isinstance(why, Denied):  # That is a link or a special file.
            self.unread.append(name)


class _ScratchFailed(Exception):
    """The scratch folder cannot take a copy.

    It is no OSError, which `Folder` would blame on the file that is being read.
    """


@contextmanager
def _scratch_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _ScratchFailed(error.strerror) from None


def _is_database(folder: Folder, path: str) -> bool:
    try:
        with folder.open(path) as file:
            return file.read(len(_SQLITE)) == _SQLITE
    except ZooError:
        return False


def _back_up(path: Path, copy: str) -> None:
    """Copy a database in one read transaction, so the copy is the database at one instant."""
    with (
        closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=20)) as source,
        closing(sqlite3.connect(copy)) as target,
    ):
        source.text_factory = bytes
        if source.execute("PRAGMA database_list").fetchone()[2] != os.fsencode(path):
            raise sqlite3.Error("it was swapped for a link")
        source.execute("BEGIN")
        source.execute("SELECT count(*) FROM sqlite_master").fetchall()  # Takes the lock, or gives up in time.
        target.execute("PRAGMA synchronous = OFF")
        source.backup(target)
        if (verdict := target.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.Error(verdict)


def _tool_name(tool: str) -> str:
    path, user_home = Path(os.path.abspath(os.path.expanduser(tool))), Path.home()
    inside = path.is_relative_to(user_home)
    return f"{TOOLS}/home/{path.relative_to(user_home)}" if inside else f"{TOOLS}/root{path}"
