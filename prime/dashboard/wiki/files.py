"""The files of the wiki, by their paths inside it."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from zoolib.errors import ZooError
from zoolib.folder import Entry, Folder, Missing
from zoolib.text import to_text
from zoolib.wiki.page import Page
from zoolib.wiki.resolver import Resolver, is_hidden, is_page

MOST_FILES = 50_000
MAX_PAGE_BYTES = 16 << 20
_NOT_TEXT = re.compile("[\ud800-\udfff]")  # Such a name fits in no address.


class Wiki:
    def __init__(self, shared: Path) -> None:
        self._shared = Folder(shared)

    @cached_property
    def files(self) -> dict[str, Entry]:
        entries = itertools.islice(self._walk("wiki"), MOST_FILES)
        return {entry.path.removeprefix("wiki/"): entry for entry in entries}

    @property
    def pages(self) -> list[str]:
        return list(filter(is_page, self.files))

    @cached_property
    def resolver(self) -> Resolver:
        def aliases() -> dict[str, list[str]]:
            return {path: _aliases(self._shared, self.files[path]) for path in self.pages}

        return Resolver(self.files, aliases, "wiki")

    def modified(self, path: str) -> float | None:
        try:
            return self._shared.stat(f"wiki/{path}").st_mtime
        except Missing:
            return None

    def text(self, path: str) -> str:
        return _text(self._shared, f"wiki/{path}")

    def _walk(self, folder: str) -> Iterator[Entry]:
        """Yield the files beneath a folder. A hidden one is not entered, since `.git` can hold very many."""
        with suppress(ZooError):
            for entry in self._shared.entries(folder):
                if not is_hidden(entry.path) and not _NOT_TEXT.search(entry.path):
                    yield from self._walk(entry.path) if entry.is_dir else [entry]


def _text(shared: Folder, path: str) -> str:
    return to_text(shared.read(path, MAX_PAGE_BYTES), "replace").replace("\0", "\ufffd")


@lru_cache(maxsize=MOST_FILES)
def _aliases(shared: Folder, entry: Entry) -> list[str]:
    """Read a page's aliases once for each version of it."""
    try:
        return Page(_text(shared, entry.path)).aliases
    except ZooError:
        return []
