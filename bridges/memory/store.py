"""Stores one soul's memories as Markdown in `memories/`, lists them in MEMORY.md, and indexes them for search."""

import logging
import textwrap
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bridges.host.messages import Passage
from bridges.learning.search import NEAR, PLAUSIBLE, Index
from bridges.memory.edits import Change, entries_of
from bridges.memory.known import KNOWN
from zoolib.errors import ZooError
from zoolib.folder import Folder, Missing
from zoolib.text import visible

MAX_FILES = 2000
MAX_FILE_BYTES = 256 << 10
MAX_PASSAGE_CHARS = 800
MAX_INDEX_BYTES = 60 << 10

log = logging.getLogger(__name__)


class Memories(Index):
    schema = """
        CREATE TABLE IF NOT EXISTS zoo_passages (number INTEGER PRIMARY KEY, name TEXT NOT NULL, text TEXT NOT NULL);
        CREATE INDEX IF NOT EXISTS zoo_by_name ON zoo_passages (name);
    """

    def __init__(self, home: Path) -> None:
        super().__init__(home / "memory_store.db")
        self._home = Folder(home, 0o600)

    def files(self) -> dict[str, str]:
        """Map each memory's name to a mark that changes when the memory does."""
        try:
            entries = self._home.entries("memories")
        except Missing:
            return {}
        found = (e for e in entries if e.path.endswith(".md") and not e.is_dir and visible(e.path) == e.path)
        return {e.path[len("memories/") : -len(".md")]: f"{e.size} {e.modified_ns}" for e in found}

    def search(
        self, query: str, limit: int, only: Collection[str] | None = None, *, unasked: bool = False
    ) -> list[Passage]:
        """Return the passages that bear on `query`, best first. `only` names the memories that may be searched."""

        def look() -> list[Passage]:
            sql = "SELECT number FROM zoo_passages WHERE name = ?"
            among = None if only is None else [row[0] for name in only for row in self.db.execute(sql, (name,))]
            sql = "SELECT name, text FROM zoo_passages WHERE number = ?"
            rows = (
                self.db.execute(sql, (number,)).fetchone()
                for number in self.rank(query, among, NEAR if unasked else PLAUSIBLE)[:limit]
            )
            return [{"name": name, "text": text} for name, text in rows]

        return self.fresh(look) if self.files() else []

    def texts(self, names: Iterable[str] | None = None) -> dict[str, str]:
        """Read those of the named memories that exist. With no names, read all that can be read, as a search does."""
        if names is not None:
            return {name: self._read(name) for name in names if self._home.exists(f"memories/{name}.md")}
        texts = {}
        for name in self.files():
            with suppress(ZooError):
                texts[name] = self._read(name)
        return texts

    def save(self, name: str, text: str) -> list[Change]:
        """Append to the memory of that name, so that nothing which the operator wrote is lost."""
        with self._lock:
            self._check_room([name], files := self.files())
            entries = entries_of(self._read(name)) if name in files else []
            if text.strip() in entries:
                return []
            self._home.append_text(
                f"memories/{name}.md", ("\n" if entries else "") + f"{text.strip()}\n", MAX_FILE_BYTES
            )
            if name not in files:
                self._list(name)
            self.fresh(lambda: None)
        return [Change(name, place, "", entry) for place, entry in enumerate(entries_of(text), len(entries))]

    def write(self, texts: dict[str, str]) -> None:
        """Give memories new texts, with the line ends that they had. If one is too large, none is written."""
        with self._lock:
            self._check_room(texts, files := self.files())
            saved = {}
            for name, text in texts.items():
                is_crlf = name in files and b"\r\n" in self._home.read(f"memories/{name}.md", MAX_FILE_BYTES)
                saved[name] = (text.replace("\n", "\r\n") if is_crlf else text).encode()
                if len(saved[name]) > MAX_FILE_BYTES:
                    raise ZooError(f"the memory {name} may have {MAX_FILE_BYTES:,} bytes; remove or shorten entries")
            for name, data in saved.items():
                self._home.write(f"memories/{name}.md", data)
                if name not in files and name not in KNOWN:  # The index is in the system prompt, which should stay.
                    self._list(name)

    def _read(self, name: str) -> str:
        return self._home.read_text(f"memories/{name}.md", MAX_FILE_BYTES)

    def _check_room(self, names: Iterable[str], files: Collection[str]) -> None:
        if len({*files, *names}) > max(MAX_FILES, len(files)):
            raise ZooError(f"a soul may have {MAX_FILES:,} memories; add to one that exists")

    def _list(self, name: str) -> None:
        with suppress(ZooError):  # A full index hides nothing from search.
            self._home.append_text("MEMORY.md", f"\n- [{name}](memories/{name}.md)", MAX_INDEX_BYTES)

    def catch_up(self) -> None:
        files, known = self.files(), dict(self.db.execute("SELECT name, mark FROM zoo_sources"))
        for name, _ in known.items() - files.items():
            sql = "DELETE FROM zoo_passages WHERE name = ? RETURNING number"
            for (number,) in self.db.execute(sql, (name,)).fetchall():
                self.drop_text(number)
            self.db.execute("DELETE FROM zoo_sources WHERE name = ?", (name,))
        for name, mark in sorted(files.items() - known.items()):
            for heading, text in self._passages(name):
                row = self.db.execute("INSERT INTO zoo_passages (name, text) VALUES (?, ?)", (name, heading + text))
                self.add_text(row.lastrowid or 0, f"{name.replace('-', ' ')}: {heading}{text}")
            self.db.execute("INSERT INTO zoo_sources VALUES (?, ?)", (name, mark))

    def _passages(self, name: str) -> Iterator[tuple[str, str]]:
        try:
            whole = self._read(name)
        except ZooError as error:
            log.warning("a memory in %s is passed over: %s", self._home.root, error)
            return
        heading = ""
        for block in map(str.strip, blocks := entries_of(whole)):
            if block.startswith("#"):
                title, _, rest = block.partition("\n")
                heading, text = f"{title.lstrip('# ')[:100]}: ", rest or (title if len(blocks) == 1 else "")
            else:
                text = block
            yield from ((heading, piece) for piece in textwrap.wrap(text, MAX_PASSAGE_CHARS))
