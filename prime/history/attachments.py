"""Keeps the files of the operator's requests, and lets the runs of their task read them. Prime parses none."""

import base64
import os.path
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from bridges.authority.audit import Audit
from bridges.flow.service import Flow
from bridges.host.attachments import MAX_BYTES, StagedFile, check_sizes
from bridges.host.delivery import Attachment
from bridges.host.messages import AttachedFile, Json
from bridges.host.service import Service
from bridges.run import Run
from bus.labels import outside, private
from bus.signal import Signal
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder
from zoolib.text import fits_64_bits, one_line, to_text

MAX_KEPT_BYTES = 128 << 20
MAX_KEPT_FILES = 2000
MAX_LISTED = 30  # Of a task's files, the newest.
PART_BYTES = 1 << 20

SCHEMA = Schema(
    "attachments",
    [
        """
        CREATE TABLE attachments (
            id INTEGER PRIMARY KEY AUTOINCREMENT, thread TEXT NOT NULL, name TEXT NOT NULL,
            at REAL NOT NULL, size INTEGER NOT NULL, content BLOB NOT NULL, UNIQUE (thread, name))
        """,
        "ALTER TABLE attachments ADD is_forwarded INTEGER NOT NULL DEFAULT 0",
    ],
)


@dataclass(eq=False)
class Attachments(Service):
    db: Database
    clock: Clock
    mask: Mask
    audit: Audit
    stage: Folder
    flow: Flow

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)

    async def prune(self, before: float) -> None:
        self.db.run("DELETE FROM attachments WHERE at < ?", before)

    def keep(self, thread: str, files: Sequence[Attachment]) -> Json:
        """Store the files of a signal, and give the data that names them. Call this in the signal's transaction."""
        if not files:
            return {}
        check_sizes([(file.name, len(file.content)) for file in files])
        names = []
        for file in files:
            names.append(name := self._free_name(thread, file.name))
            if not file.content:
                raise UsageError(f"{name} is empty")
            if self.mask(text := to_text(file.content, "replace")) != text:
                raise UsageError(f"{name} holds a key or a secret, so no soul gets it")
            about = {"thread": thread, "name": name, "at": self.clock.now(), "size": len(file.content)}
            self.db.insert("attachments", **about, content=file.content, is_forwarded=file.is_forwarded)
            if file.has_known_links:
                self.flow.note_operators_words(thread, text)
        self._make_room()
        return {"attachments": names}

    def take_staged(self, staged: Sequence[StagedFile]) -> list[Attachment]:
        """Read the files that a command has put down for Prime. They are too large for the control socket."""
        check_sizes([(file.name, self.stage.stat(file.staged).st_size) for file in staged])
        return [Attachment(file.name, self.stage.read(file.staged, MAX_BYTES)) for file in staged]

    def listed(self, run: Run, cause: Signal | None) -> list[AttachedFile]:
        """List the files of a run's task, oldest first. Those that its signal names are new."""
        named = cause.data.get("attachments") if cause else None
        self._note_forwarded(run)
        sql = "SELECT name FROM attachments WHERE thread = ? ORDER BY id DESC LIMIT ?"
        names = [name for (name,) in self.db.run(sql, run.thread, MAX_LISTED)][::-1]
        return [AttachedFile(name=name, is_new=isinstance(named, list) and name in named) for name in names]

    async def read(self, run: Run, untrusted: object) -> str:
        """Give the part of a file that a `FilePart` asks for, in Base64. Past the end it is empty."""
        match untrusted:
            case {"name": str(name), "offset": int(offset)} if offset >= 0 and fits_64_bits(offset):
                row = self.db.row("SELECT id, size FROM attachments WHERE thread = ? AND name = ?", run.thread, name)
            case _:
                raise ZooError("give a name and an offset")
        if row is None:
            raise ZooError(
                f"this task has no file {one_line(name, 80)!r}; an old one may have made room for newer ones"
            )
        self._note_forwarded(run)
        run.seen.add(private(f"the attached file {name}"))
        if not offset:
            self.audit.record(run.soul, "call", "attachments", "read", name, run.id)
        with self.db.connection.blobopen("attachments", "content", row["id"], readonly=True) as blob:
            blob.seek(min(offset, row["size"]))
            return base64.b64encode(blob.read(PART_BYTES)).decode()

    def _note_forwarded(self, run: Run) -> None:
        """Label a run that hears of its task's files, if one was forwarded. Even its name is a stranger's."""
        if self.db.value("SELECT 1 FROM attachments WHERE thread = ? AND is_forwarded", run.thread):
            run.seen.add(outside("a forwarded message"))

    def _free_name(self, thread: str, untrusted: str) -> str:
        """Give a file a plain name that no other of its task has."""
        stem, extension = os.path.splitext(self.mask(untrusted.replace("\\", "/").rpartition("/")[2]))
        stem, extension = one_line(stem, 100) or "file", one_line(extension, 20)
        names = (f"{stem}-{number}{extension}" if number > 1 else stem + extension for number in count(1))
        taken = {name for (name,) in self.db.run("SELECT name FROM attachments WHERE thread = ?", thread)}
        return next(name for name in names if name not in taken)

    def _make_room(self) -> None:
        kept = """SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY id DESC) AS total FROM attachments)
            WHERE total <= ? ORDER BY id DESC LIMIT ?"""
        self.db.run(f"DELETE FROM attachments WHERE id NOT IN ({kept})", MAX_KEPT_BYTES, MAX_KEPT_FILES)
