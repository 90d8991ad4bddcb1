"""The top folders as one tree, to find and read things in. It knows no grant, and its methods block."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from identities.errors import ZooError
from identities.folder import Entry, Folder, split
from identities.text import one_line, to_json, visible

MAX_FILE_BYTES = 2 << 20
MAX_SEARCHED_BYTES = 64 << 20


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
        """Masked as a whole, or an offset could split a secret, and a search could spell one out."""
        return self._mask(folder.read_text(path, MAX_FILE_BYTES))

    def files(self, place: str) -> Iterator[Entry]:
        """The file at this path, or those beneath it whose names are Unicode."""
        folder, path = self.locate(place)
        if path and not folder.exists(path) and folder.root.is_dir():
            return
        with suppress(ZooError), folder.open(path):
            info = folder.stat(path)
            yield Entry(path, False, info.st_size, info.st_mtime_ns)
            return
        yield from (entry for entry in folder.walk(path) if visible(entry.path) == entry.path)

    def matches(self, beneath: str, query: str) -> Iterator[str]:
        folder, _ = self.locate(beneath)
        query, budget = query.casefold(), MAX_SEARCHED_BYTES
        for entry in self.files(beneath):
            if (budget := budget - max(4096, min(entry.size, MAX_FILE_BYTES))) < 0:
                yield "… the search stopped at its size limit; name a smaller folder"
                return
            with suppress(ZooError):  # Binary and oversized files hold no lines.
                text = self.text(folder, entry.path)
                for number, line in enumerate(text.split("\n") if query in text.casefold() else (), 1):
                    if query in line.casefold():
                        yield f"{named(beneath, entry)}:{number}: {one_line(line)}"


def named(beneath: str, entry: Entry) -> str:
    """Its path in the tree."""
    return f"{split(beneath)[0]}/{entry.path}"
