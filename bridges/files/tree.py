"""Reads, writes and searches the top folders as one tree. It knows no grant, and its methods block."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypedDict

from bridges.files.text import NotText, SavedText, Splice, version_of
from zoolib.errors import ZooError
from zoolib.folder import Entry, Folder, Missing, split
from zoolib.text import one_line, plain_lines, to_json, to_text, visible

MAX_FILE_BYTES = 2 << 20
MAX_EDITED_BYTES = 16 << 20
MAX_DOCUMENT_BYTES = 32 << 20
MAX_SEARCHED_BYTES = 64 << 20
ANY, NEW = "any", "new"  # In place of the version that a write expects.
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")


class Page(TypedDict):
    text: str
    lines: int  # In the whole file.
    more: bool
    version: str


@dataclass(frozen=True)
class Skipped:
    """A file or a folder that no soul can open. Its path is fit to show."""

    path: str
    why: str


class Tree:
    def __init__(self, folders: Mapping[str, Folder], mask: Callable[[str], str]) -> None:
        self._folders, self._mask = folders, mask

    def texts(self, paths: list[str]) -> Iterator[str | None]:
        room = 2 * MAX_FILE_BYTES
        for index, path in enumerate(paths):
            text = None
            with suppress(ZooError):
                text = self.text(*self.locate(path))
            if (room := room - len(to_json(text).encode())) < 0 and index:
                return
            yield text if room >= 0 else None

    def locate(self, path: str) -> tuple[Folder, str]:
        root, *rest = split(path)
        return self._folders[root], "/".join(rest)

    def text(self, folder: Folder, path: str) -> str:
        """Read a file and mask it as a whole. Otherwise an offset could split a secret, or a search spell one out."""
        return self._mask(folder.read_text(path, MAX_FILE_BYTES))

    def page(self, place: str, line: int, column: int, lines: int, chars: int) -> Page:
        folder, path = self.locate(place)
        data = folder.read(path, MAX_EDITED_BYTES)
        return page_of(self._saved(place, data).shown, version_of(data), line, column, lines, chars)

    def masked_bytes(self, place: str) -> tuple[bytes, str]:
        """Give a file's bytes, less each secret that stands in them as text, and its version."""
        folder, path = self.locate(place)
        data = folder.read(path, MAX_DOCUMENT_BYTES)
        text = to_text(data, "replace" if data.startswith(_UTF16_MARKS) else "surrogateescape")
        masked = self._mask(text)
        if "\r" in text and (again := self._mask(plain := plain_lines(masked))) != plain:
            masked = again  # A secret of several lines, saved with other line ends.
        return data if masked == text else masked.encode(errors="surrogateescape"), version_of(data)

    def write(self, place: str, new: str | Sequence[Splice], expected: str = ANY) -> str:
        """Write a whole text or some lines over the `expected` version of a file, and give the version after it."""
        folder, path = self.locate(place)
        before = folder.stat(path) if folder.exists(path) or not isinstance(new, str) else None
        if before and expected == NEW:
            raise ZooError(f"{place} exists already, so nothing was written")
        is_blind = isinstance(new, str) and expected == ANY and before and before.st_size > MAX_EDITED_BYTES
        old = folder.read(path, MAX_EDITED_BYTES) if before and not is_blind else b""
        if before and expected not in (ANY, version_of(old)):
            raise _changed(place)
        try:
            saved = self._saved(place, old)
            data = saved.rewritten(new) if isinstance(new, str) else saved.spliced(new)
        except NotText:
            if not isinstance(new, str):
                raise
            data = new.encode()  # No soul could read it as text, so this is no edit.
        if len(data) > (most := MAX_FILE_BYTES if isinstance(new, str) else MAX_EDITED_BYTES):
            raise ZooError(f"a file may have {most:,} bytes")
        with folder.replacing(path) as file:
            _inherit(file.fileno(), before)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # The slow step comes before the last look.
            if expected != ANY and _stamp(folder.stat(path) if folder.exists(path) else None) != _stamp(before):
                raise _changed(place)
        return version_of(data)

    def put(self, place: str, data: bytes | bytearray) -> None:
        """Create or replace a file with exactly these bytes."""
        folder, path = self.locate(place)
        before = folder.stat(path) if folder.exists(path) else None
        with folder.replacing(path) as file:
            _inherit(file.fileno(), before)
            file.write(data)

    def move(self, place: str, to: str, replace: bool) -> None:
        (folder, path), (other, new_path) = self.locate(place), self.locate(to)
        if folder != other:
            raise ZooError("a file moves only within its top folder")
        with folder.open(path):  # Only a regular file moves.
            if not replace and folder.exists(new_path):
                raise ZooError(f"{to} exists already, so nothing was moved; give replace=true to overwrite it")
            folder.move(path, new_path)

    def _saved(self, place: str, data: bytes) -> SavedText:
        try:
            return SavedText(data, self._mask)
        except NotText as error:
            raise NotText(f"{place}: {error}") from None

    def files(self, place: str, ignored: Sequence[str] = ()) -> Iterator[Entry | Skipped]:
        """Yield the file at this path or those beneath it, and each file and folder that no soul can open."""
        folder, path = self.locate(place)
        if path and not folder.exists(path) and folder.root.is_dir():
            return
        with suppress(ZooError), folder.open(path):
            info = folder.stat(path)
            yield Entry(path, False, info.st_size, info.st_mtime_ns)
            return
        yield from _beneath(folder, folder.entries(path), ignored)

    def matches(self, beneath: str, query: str) -> Iterator[str]:
        folder, _ = self.locate(beneath)
        query, budget, unread = query.casefold(), MAX_SEARCHED_BYTES, list[str]()
        for entry in self.files(beneath):
            if isinstance(entry, Skipped):
                unread.append(f"{named(beneath, entry)} ({entry.why})")
                continue
            if (budget := budget - max(4096, min(entry.size, MAX_FILE_BYTES))) < 0:
                yield "… the search stopped at its size limit; name a smaller folder"
                return
            try:
                text = self.text(folder, entry.path)
            except ZooError:
                why = "too large" if entry.size > MAX_FILE_BYTES else "not readable as UTF-8 text"
                unread.append(f"{named(beneath, entry)} ({why})")
                continue
            if query not in text.casefold():
                continue
            for number, line in enumerate(text.split("\n"), 1):
                if query in line.casefold():
                    yield f"{named(beneath, entry)}:{number}: {one_line(line)}"
        if unread:
            yield f"… not searched: {', '.join(unread[:3])}" + (f" and {len(unread) - 3:,} more" if unread[3:] else "")


def page_of(text: str, version: str, line: int, column: int, lines: int, chars: int) -> Page:
    """Give text from a line and a column on, both counted from 1. It ends within a line only if that is its first."""
    (rest,) = text.split("\n", line - 1)[line - 1 :] or [""]
    rest = rest[min(column - 1, len(rest.partition("\n")[0])) :]
    parts = rest[:chars].split("\n", lines)
    is_cut = parts[1:] and (len(parts) > lines or len(rest) > chars)
    shown = "".join(f"{part}\n" for part in parts[:-1]) if is_cut else rest[:chars]
    total = text.count("\n") + (not text.endswith("\n") and bool(text))
    return Page(text=shown, lines=total, more=len(shown) < len(rest), version=version)


def _inherit(descriptor: int, before: os.stat_result | None) -> None:
    """Give a new file the owner and the permissions of the one that it replaces."""
    if before:
        with suppress(OSError):  # Only root may give a file away, and some disks have no modes.
            os.fchown(descriptor, before.st_uid, before.st_gid)
        with suppress(OSError):
            os.fchmod(descriptor, before.st_mode & 0o777)


def _changed(place: str) -> ZooError:
    return ZooError(f"{place} has changed since you read it, so nothing was written; read it again")


def _stamp(info: os.stat_result | None) -> object:
    return info and (info.st_ino, info.st_size, info.st_mtime_ns)


def _beneath(folder: Folder, entries: list[Entry], ignored: Sequence[str]) -> Iterator[Entry | Skipped]:
    for entry in entries:
        if any(fnmatchcase(entry.path.rpartition("/")[2], pattern) for pattern in ignored):
            continue
        if visible(entry.path) != entry.path:
            yield Skipped(visible(entry.path), "its name is not plain UTF-8; rename it")
        elif not entry.is_dir:
            yield entry
        else:
            try:
                yield from _beneath(folder, folder.entries(entry.path), ignored)
            except Missing:  # It was removed meanwhile.
                continue
            except ZooError:
                yield Skipped(entry.path, "the folder is closed, or lies too deep")


def named(beneath: str, entry: Entry | Skipped) -> str:
    """Return an entry's path in the tree, which starts with its top folder."""
    return f"{split(beneath)[0]}/{entry.path}"
