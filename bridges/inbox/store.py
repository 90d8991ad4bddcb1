"""Stores the inbox's messages and their files, within bounds."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import cast

from bridges.host.delivery import Attachment
from bridges.inbox.api import CarriedFile, Message, MessageKind
from zoolib.database import Database, Row, Schema
from zoolib.text import to_json

MAX_MESSAGES = 5000
MAX_KEPT_BYTES = 128 << 20  # Of all files.

# A file belongs to a message, or to the run whose reply will carry it. A question is open while it has a `request`.
SCHEMA = Schema(
    "inbox",
    [
        """
        CREATE TABLE inbox (
            id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, kind TEXT NOT NULL, soul TEXT NOT NULL,
            origin TEXT NOT NULL, task TEXT NOT NULL, job TEXT NOT NULL, once TEXT NOT NULL, request TEXT,
            read INTEGER NOT NULL DEFAULT 0, copied_to TEXT NOT NULL DEFAULT '', choices TEXT NOT NULL,
            text TEXT NOT NULL);
        CREATE INDEX inbox_by_time ON inbox (at);
        CREATE INDEX unread_inbox ON inbox (id) WHERE NOT read;
        CREATE INDEX open_questions ON inbox (request) WHERE request IS NOT NULL;
        CREATE TABLE inbox_files (
            id INTEGER PRIMARY KEY AUTOINCREMENT, message INTEGER, run INTEGER, task TEXT, name TEXT NOT NULL,
            size INTEGER NOT NULL, content BLOB);
        CREATE INDEX inbox_files_by_message ON inbox_files (message, run)
        """
    ],
)


@dataclass(frozen=True)
class Draft:
    """A message that is not stored yet. The fields are those of `Message`."""

    kind: MessageKind
    soul: str
    task: str
    text: str
    origin: str = ""
    job: str = ""
    choices: Sequence[str] = ()
    once: str = ""  # The same for each attempt at sending one message.
    request: str | None = None  # The id of a question's signal.


class InboxStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def add(self, draft: Draft, files: Sequence[Attachment], now: float) -> Message:
        with self._db.transaction():
            id = self._db.insert("inbox", **asdict(draft) | {"choices": to_json(draft.choices)}, at=now)
            for file in files:
                self._add_file(file, message=id)
        return self.named([id])[0]

    def named(self, ids: Sequence[int]) -> list[Message]:
        return self._where("id IN (SELECT value FROM json_each(?))", to_json(ids))

    def listed(self, *, everything: bool = False) -> list[Message]:
        """List the unread messages and the open questions, or else all, oldest first."""
        return self._where("? OR NOT read OR request IS NOT NULL", everything)

    def count_unread(self) -> int:
        return int(self._db.value("SELECT count(*) FROM inbox WHERE NOT read"))

    def count_sent(self, soul: str, origin: str, since: float, until: float) -> int:
        """Count the messages and questions on an outsider's requests, or with no `origin` a soul's own."""
        sql = """SELECT count(*) FROM inbox WHERE at BETWEEN ?3 AND ?4 AND origin = ?2
            AND kind IN ('message', 'question') AND (?2 != '' OR soul = ?1)"""
        return int(self._db.value(sql, soul, origin, since, until))

    def sent_as(self, once: str, since: float) -> Message | None:
        return next(reversed(self._where("at >= ? AND once = ?", since, once)), None)

    def note_copy(self, id: int, channel: str) -> None:
        self._db.run("UPDATE inbox SET copied_to = ? WHERE id = ?", channel, id)

    def mark_read(self, ids: Sequence[int]) -> None:
        self._db.run("UPDATE inbox SET read = 1 WHERE id IN (SELECT value FROM json_each(?))", to_json(ids))

    def open_questions(self) -> dict[str, Message]:
        """Give the open questions, oldest first, by the ids of their signals."""
        rows = self._db.rows("SELECT * FROM inbox INDEXED BY open_questions WHERE request IS NOT NULL ORDER BY id")
        return {row["request"]: self._message(row) for row in rows}

    def close_question(self, request: str, *, is_read: bool) -> None:
        self._db.run("UPDATE inbox SET request = NULL, read = read OR ? WHERE request = ?", is_read, request)

    def content_of(self, file: CarriedFile) -> bytes | None:
        return cast(bytes | None, self._db.value("SELECT content FROM inbox_files WHERE id = ?", file["id"]))

    def attach(self, run: int, task: str, file: Attachment) -> None:
        """Keep a file until the reply of a run is delivered."""
        with self._db.transaction():
            self._add_file(file, run=run, task=task)

    def detach(self, run: int) -> list[Attachment]:
        """Take out the files of a run's reply."""
        sql = "DELETE FROM inbox_files WHERE message IS NULL AND run = ? RETURNING id, name, content"
        return [Attachment(name, content) for _, name, content in sorted(self._db.run(sql, run)) if content is not None]

    def tasks_with_attached(self) -> list[str]:
        return [task for (task,) in self._db.run("SELECT DISTINCT task FROM inbox_files WHERE message IS NULL")]

    def drop_attached(self, task: str) -> None:
        self._db.run("DELETE FROM inbox_files WHERE message IS NULL AND task = ?", task)

    def make_room(self) -> int:
        """Drop the messages past the bound, first those that the operator has had. Count those that they have not."""
        if (excess := self._db.value("SELECT count(*) FROM inbox") - MAX_MESSAGES) <= 0:
            return 0
        least_needed = "SELECT id FROM inbox WHERE request IS NULL ORDER BY NOT read, copied_to = '', id LIMIT ?"
        return sum(not (row["read"] or row["copied_to"]) for row in self._delete(f"id IN ({least_needed})", excess))

    def prune(self, before: float) -> None:
        """Forget old messages, but none that is unread."""
        self._delete("read AND request IS NULL AND at < ?", before)

    def _delete(self, condition: str, value: float) -> list[Row]:
        with self._db.transaction():
            gone = self._db.rows(f"DELETE FROM inbox WHERE {condition} RETURNING id, read, copied_to", value)
            for row in gone:
                self._db.run("DELETE FROM inbox_files WHERE message = ?", row["id"])
        return gone

    def _add_file(self, file: Attachment, **owner: object) -> None:
        """Store a file. Past the bound, the oldest lose their content: first those of messages that have been read."""
        self._db.insert("inbox_files", **owner, name=file.name, size=len(file.content), content=file.content)
        sql = """SELECT file.id, size FROM inbox_files AS file LEFT JOIN inbox ON inbox.id = message
            WHERE typeof(content) = 'blob' ORDER BY coalesce(read, 0), file.id DESC"""
        room = MAX_KEPT_BYTES
        for id, size in self._db.run(sql).fetchall():
            if (room := room - size) < 0:
                self._db.run("UPDATE inbox_files SET content = NULL WHERE id = ?", id)

    def _where(self, condition: str, *values: object) -> list[Message]:
        if not self._db.has(SCHEMA):
            return []
        rows = self._db.rows(f"SELECT * FROM inbox WHERE {condition} ORDER BY id", *values)
        return [self._message(row) for row in rows]

    def _message(self, row: Row) -> Message:
        sql = "SELECT id, name, size, typeof(content) = 'blob' FROM inbox_files WHERE message = ? ORDER BY id"
        found = self._db.run(sql, row["id"])
        files = [CarriedFile(id=id, name=name, size=size, kept=bool(kept)) for id, name, size, kept in found]
        plain = {key: value for key, value in row.items() if key in Message.__annotations__}
        states = {"read": bool(row["read"]), "open": row["request"] is not None}
        return cast(Message, plain | states | {"choices": json.loads(row["choices"]), "files": files})
