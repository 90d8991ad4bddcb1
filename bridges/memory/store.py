"""Stores one soul's memories as Markdown in `memories/`, lists them in MEMORY.md, and indexes them for search."""

import logging
import textwrap
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from bridges.declare import MustAsk
from bridges.host.messages import Passage
from bridges.learning.search import NEAR, PLAUSIBLE, Index
from bridges.memory.edits import BREAK, Edit, Editing, digest, entries_of
from zoolib.errors import ZooError
from zoolib.folder import Folder, Missing
from zoolib.text import visible

MAX_FILES = 2000
MAX_FILE_BYTES = 256 << 10
MAX_PASSAGE_CHARS = 800
MAX_INDEX_BYTES = 60 << 10
MAX_OWN = 20_000
_OWN = "memories/.own"  # The digests of the entries that `edit` has written.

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

    def save(self, name: str, text: str) -> None:
        """Append to the memory of that name, so that nothing which the operator wrote is lost."""
        path, files = f"memories/{name}.md", self.files()
        if name not in files and len(files) >= MAX_FILES:
            raise ZooError(f"a soul may have {MAX_FILES:,} memories; add to one that exists")
        with self._lock:
            if name in files:
                if text.strip() not in entries_of(self._home.read_text(path, MAX_FILE_BYTES)):
                    self._home.append_text(path, f"\n{text.strip()}\n", MAX_FILE_BYTES)
            else:
                self._home.append_text(path, f"{text.strip()}\n", MAX_FILE_BYTES)
                self._list(name)
            self.fresh(lambda: None)

    def edit(self, edit: Edit, *, is_approved: bool, is_asked: bool) -> None:
        """Apply all of the operations, or none. New entries go to the files that Hermes keeps them in.

        Unless it `is_approved`, a call may lose only entries that came this way, and only if it `is_asked` for.
        """
        with self._lock:
            files = self.files()
            before, editing = self._work_out(edit, files)
            own = {*self._own(), *map(digest, editing.written)}
            if editing.lost and not is_approved:
                if not is_asked:
                    raise MustAsk("A memory would be lost, and you did not ask this soul.")
                if any(digest(entry) not in own for _, entry in editing.lost):
                    raise MustAsk("A memory would be lost that you may have written.")
            self._write({name: text for name, text in editing.texts.items() if text != before.get(name)}, files)
            own -= {digest(entry) for _, entry in editing.lost} - set(map(digest, editing.written))
            self._home.write(_OWN, " ".join(sorted(own)[:MAX_OWN]).encode())
            self.fresh(lambda: None)

    def would_lose(self, edit: Edit) -> list[tuple[str, str]]:
        return self._work_out(edit, self.files())[1].lost

    def _work_out(self, edit: Edit, files: Collection[str]) -> tuple[dict[str, str], Editing]:
        """Give the texts that an edit bears on, and what it makes of them."""
        target, before = edit.target.upper(), dict[str, str]()
        for name in {target}.intersection(files) if edit.only_adds else files:
            try:
                before[name] = self._home.read_text(f"memories/{name}.md", MAX_FILE_BYTES)
            except ZooError:  # Search passes over such a file too.
                if name == target:
                    raise
        editing = Editing(dict(before))
        for operation in edit.operations:
            editing.apply(target, operation)
        return before, editing

    def _write(self, texts: dict[str, str], files: Collection[str]) -> None:
        if len({*files, *texts}) > max(MAX_FILES, len(files)):
            raise ZooError(f"a soul may have {MAX_FILES:,} memories")
        saved = {}
        for name, text in texts.items():
            is_crlf = name in files and b"\r\n" in self._home.read(f"memories/{name}.md", MAX_FILE_BYTES)
            saved[name] = (text.replace("\n", "\r\n") if is_crlf else text).encode()
            if len(saved[name]) > MAX_FILE_BYTES:
                raise ZooError(f"the memory {name} may have {MAX_FILE_BYTES:,} bytes; remove or shorten entries")
        for name, data in saved.items():
            self._home.write(f"memories/{name}.md", data)
            if name not in files:
                self._list(name)

    def _own(self) -> list[str]:
        return self._home.read_text(_OWN, 32 * MAX_OWN).split() if self._home.exists(_OWN) else []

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
            whole = self._home.read_text(f"memories/{name}.md", MAX_FILE_BYTES)
        except ZooError as error:
            log.warning("a memory in %s is passed over: %s", self._home.root, error)
            return
        heading = ""
        for block in map(str.strip, blocks := BREAK.split(whole.strip())):
            if block.startswith("#"):
                title, _, rest = block.partition("\n")
                heading, text = f"{title.lstrip('# ')[:100]}: ", rest or (title if len(blocks) == 1 else "")
            else:
                text = block
            yield from ((heading, piece) for piece in textwrap.wrap(text, MAX_PASSAGE_CHARS))
