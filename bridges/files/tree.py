"""Reads, writes and searches the top folders as one tree. It knows no grant, and its methods block."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from bridges.files.rewriting import rewritten
from zoolib.errors import ZooError
from zoolib.folder import Entry, Folder, Missing, split
from zoolib.text import one_line, to_json, visible

MAX_FILE_BYTES = 2 << 20
MAX_SEARCHED_BYTES = 64 << 20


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

    def write(self, folder: Folder, path: str, text: str) -> None:
        """Creates a file, or replaces one and keeps its form and its mode."""
        data = text.encode()
        if folder.exists(path):
            info = folder.stat(path)
            if info.st_size <= MAX_FILE_BYTES:
                data = rewritten(folder.read(path, MAX_FILE_BYTES), text, self._mask)
            folder = replace(folder, file_mode=info.st_mode & 0o777)
        if len(data) > MAX_FILE_BYTES:
            raise ZooError(f"a file may have {MAX_FILE_BYTES:,} bytes")
        folder.write(path, data)

    def files(self, place: str) -> Iterator[Entry | Skipped]:
        """Yield the file at this path or those beneath it, and each file and folder that no soul can open."""
        folder, path = self.locate(place)
        if path and not folder.exists(path) and folder.root.is_dir():
            return
        with suppress(ZooError), folder.open(path):
            info = folder.stat(path)
            yield Entry(path, False, info.st_size, info.st_mtime_ns)
            return
        yield from _beneath(folder, folder.entries(path))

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


def _beneath(folder: Folder, entries: list[Entry]) -> Iterator[Entry | Skipped]:
    for entry in entries:
        if visible(entry.path) != entry.path:
            yield Skipped(visible(entry.path), "its name is not plain UTF-8; rename it")
        elif not entry.is_dir:
            yield entry
        else:
            try:
                yield from _beneath(folder, folder.entries(entry.path))
            except Missing:  # It was removed meanwhile.
                continue
            except ZooError:
                yield Skipped(entry.path, "the folder is closed, or lies too deep")


def named(beneath: str, entry: Entry | Skipped) -> str:
    """Return an entry's path in the tree, which starts with its top folder."""
    return f"{split(beneath)[0]}/{entry.path}"
