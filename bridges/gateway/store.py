"""Stores who is paired, which messages were heard, and what waits to be sent."""

import secrets
from typing import TypedDict, cast

from bridges.gateway.platforms import PLATFORMS, Heard
from bridges.host.delivery import Attachment
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.text import counted, fits_64_bits

MAX_WAITING = 200  # For each chat. Past it the oldest goes, and the chat is told.
MAX_TRIES = 12
MAX_FILE_TRIES = 7  # About a minute, for which it holds up its chat.
MAX_FILE_BYTES = 128 << 20  # Of all files that wait.
NOTICE_RETRY_SECONDS = 300  # At most.
_AS_UNTRIED_TEXT = "due = 0, after = NULL, fallback = NULL, content = NULL, is_silent = 0"

SCHEMA = Schema(
    "gateway",
    [
        """
        CREATE TABLE chat_pairs (
            platform TEXT NOT NULL, sender TEXT NOT NULL, chat TEXT NOT NULL, name TEXT NOT NULL, since REAL NOT NULL,
            thread TEXT NOT NULL, last_approval INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (platform, sender));
        CREATE TABLE chat_heard (platform TEXT, chat TEXT, id TEXT, at REAL NOT NULL, PRIMARY KEY (platform, chat, id));
        CREATE TABLE chat_outbox (
            id INTEGER PRIMARY KEY AUTOINCREMENT, platform TEXT NOT NULL, chat TEXT NOT NULL, text TEXT NOT NULL,
            reply_to TEXT, tries INTEGER NOT NULL DEFAULT 0, due REAL NOT NULL DEFAULT 0)
        """,
        # Above 0, the row is the notice of so many dropped messages. It heads its chat's queue and is never dropped.
        "ALTER TABLE chat_outbox ADD COLUMN dropped INTEGER NOT NULL DEFAULT 0",
        # A row with `content` is a file: `text` is its name, and `fallback` what is said if it cannot be sent.
        # `after` is the chat's `newest` at the row's first try. `command` is one that has not been answered yet.
        """
        ALTER TABLE chat_outbox ADD COLUMN after INTEGER;
        ALTER TABLE chat_outbox ADD COLUMN fallback TEXT;
        ALTER TABLE chat_outbox ADD COLUMN content BLOB;
        ALTER TABLE chat_pairs ADD COLUMN newest INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE chat_pairs ADD COLUMN soul TEXT NOT NULL DEFAULT '';
        ALTER TABLE chat_heard ADD COLUMN command TEXT
        """,
        "ALTER TABLE chat_outbox ADD COLUMN is_silent INTEGER NOT NULL DEFAULT 0",
    ],
)


class Chat(TypedDict):
    platform: str
    chat: str


class Pair(Chat):
    sender: str
    name: str
    since: float
    thread: str
    last_approval: int  # The newest that this sender was told of.
    newest: int  # The highest id of a message in the chat, where ids are numbers. 0 if it is unknown.
    soul: str  # Whose conversation was taken up again. Empty for the platform's soul.


class Outgoing(Chat):
    id: int
    text: str
    reply_to: str | None
    tries: int
    due: float
    dropped: int
    after: int | None
    fallback: str | None
    is_silent: int


def paired_platforms(db: Database) -> set[str]:
    """Name the platforms on which someone is paired. It writes nothing."""
    return {name for (name,) in db.run("SELECT platform FROM chat_pairs")} if db.has(SCHEMA) else set()


class ChatStore:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        db.migrate(SCHEMA)

    def pairs(self, platform: str | None = None) -> list[Pair]:
        sql = "SELECT * FROM chat_pairs WHERE platform = coalesce(?, platform) ORDER BY since"
        return cast(list[Pair], self._db.rows(sql, platform))

    def pair_of(self, platform: str, sender: str) -> Pair | None:
        sql = "SELECT * FROM chat_pairs WHERE platform = ? AND sender = ?"
        return cast(Pair | None, self._db.row(sql, platform, sender))

    def pair(self, platform: str, heard: Heard) -> None:
        values = (platform, heard.sender, heard.chat, heard.name, self._clock.now(), secrets.token_hex(32))
        self._db.run("REPLACE INTO chat_pairs VALUES (?, ?, ?, ?, ?, ?, 0, 0, '')", *values)
        self.note_message({"platform": platform, "chat": heard.chat}, heard.id)

    def unpair(self, pair: Pair) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM chat_pairs WHERE platform = ? AND sender = ?", pair["platform"], pair["sender"])
            self._db.run("DELETE FROM chat_outbox WHERE platform = ? AND chat = ?", pair["platform"], pair["chat"])

    def start_conversation(self, pair: Pair, thread: str | None = None, soul: str = "") -> None:
        """Have a sender's talk go into a new conversation, or into an earlier one with its soul."""
        sql = "UPDATE chat_pairs SET thread = ?, soul = ? WHERE platform = ? AND sender = ?"
        self._db.run(sql, thread or secrets.token_hex(32), soul, pair["platform"], pair["sender"])

    def note_command(self, chat: Chat, id: str, command: str | None) -> None:
        """Keep the command of a message until it is answered, or with None note that it is."""
        sql = "UPDATE chat_heard SET command = ? WHERE platform = ? AND chat = ? AND id = ?"
        self._db.run(sql, command, chat["platform"], chat["chat"], id)

    def unanswered(self, chat: Chat, since: float) -> list[tuple[str, str]]:
        """Give the id and the command of each message that still lacks its answer, oldest first."""
        sql = "SELECT id, command FROM chat_heard WHERE platform = ? AND chat = ? AND at >= ? AND command IS NOT NULL"
        return self._db.run(f"{sql} ORDER BY rowid", chat["platform"], chat["chat"], since).fetchall()

    def note_told(self, pair: Pair, approval: int) -> None:
        sql = "UPDATE chat_pairs SET last_approval = ? WHERE platform = ? AND sender = ?"
        self._db.run(sql, approval, pair["platform"], pair["sender"])

    def note_message(self, chat: Chat, id: str) -> None:
        """Note the id of a message in a chat, whoever sent it."""
        if id.isascii() and id.isdigit() and len(id) < 20 and fits_64_bits(int(id)):
            sql = "UPDATE chat_pairs SET newest = max(newest, ?) WHERE platform = ? AND chat = ?"
            self._db.run(sql, int(id), chat["platform"], chat["chat"])

    def forget_newest(self) -> None:
        self._db.run("UPDATE chat_pairs SET newest = 0 WHERE newest")

    def was_heard(self, platform: str, heard: Heard) -> bool:
        sql = "SELECT 1 FROM chat_heard WHERE platform = ? AND chat = ? AND id = ?"
        return bool(self._db.value(sql, platform, heard.chat, heard.id))

    def is_new(self, platform: str, heard: Heard) -> bool:
        """Remember a message, and say whether it is new, however often it is delivered or edited."""
        self.note_message({"platform": platform, "chat": heard.chat}, heard.id)
        sql = "INSERT OR IGNORE INTO chat_heard VALUES (?, ?, ?, ?, NULL)"
        return self._db.run(sql, platform, heard.chat, heard.id, self._clock.now()).rowcount > 0

    def enqueue_file(self, chat: Chat, file: Attachment, fallback: str) -> None:
        """Queue a file, or if there is no room for it, the words that stand in its place."""
        waiting = self._db.value("SELECT total(length(content)) FROM chat_outbox")
        if waiting + len(file.content) > MAX_FILE_BYTES:
            self.enqueue(chat, fallback, None)
        else:
            self.enqueue(chat, file.name, None, fallback=fallback, content=file.content)

    def enqueue(self, chat: Chat, text: str, reply_to: str | None, **more: object) -> int:
        """Queue a message, and give its id. `more` holds other columns."""
        place = (chat["platform"], chat["chat"])
        queue = "SELECT id, dropped FROM chat_outbox WHERE platform = ? AND chat = ? ORDER BY id"
        with self._db.transaction():
            id = self._db.insert("chat_outbox", platform=place[0], chat=place[1], text=text, reply_to=reply_to, **more)
            sql = "UPDATE chat_outbox SET tries = 0, due = 0 WHERE platform = ? AND chat = ? AND is_silent"
            self._db.run(sql, *place)  # No message waits out the long pauses of a line that is ahead of it.
            rows = self._db.rows(queue, *place)
            for oldest in [row for row in rows if not row["dropped"]][:-MAX_WAITING]:
                self._count_dropped(rows[0]["id"])
                if oldest is not rows[0]:
                    self._db.run("DELETE FROM chat_outbox WHERE id = ?", oldest["id"])
        return id

    async def synced(self) -> None:
        await self._db.synced()

    def next_message(self, platform: str) -> Outgoing | None:
        """Give the message that is due first. Each chat keeps its order, and one that fails holds up no other."""
        heads = "SELECT min(id) FROM chat_outbox WHERE platform = ? GROUP BY chat"
        # A wait that is longer than its tries call for comes from a clock that has stepped back.
        due = f"iif(due > ? + (1 << min(tries, {MAX_TRIES})), 0, due) AS due"
        columns = ", ".join(due if name == "due" else name for name in Outgoing.__annotations__)  # Not the content.
        sql = f"SELECT {columns} FROM chat_outbox WHERE id IN ({heads}) ORDER BY due, id LIMIT 1"
        message = cast(Outgoing | None, self._db.row(sql, self._clock.now(), platform))
        if message and message["dropped"]:
            lost = counted(message["dropped"], "message")
            message["text"] = f"{lost} to you could not be delivered. See `zoo status`, `zoo approvals` and `zoo runs`."
        return message

    def has_waiting(self, chat: Chat) -> bool:
        sql = "SELECT 1 FROM chat_outbox WHERE platform = ? AND chat = ? LIMIT 1"
        return bool(self._db.value(sql, chat["platform"], chat["chat"]))

    def has_line(self, id: int) -> bool:
        return bool(self._db.value("SELECT 1 FROM chat_outbox WHERE id = ? AND is_silent", id))

    def begin_try(self, message: Outgoing) -> tuple[int, bytes | None]:
        """Record that a message may be out from now on. Give its `after`, and its content if it is a file."""
        newest = "SELECT max(newest) FROM chat_pairs WHERE platform = ? AND chat = ?"
        after = self._db.value(newest, message["platform"], message["chat"]) or 0
        self._db.run("UPDATE chat_outbox SET after = ? WHERE id = ? AND after IS NULL", after, message["id"])
        row = self._db.run("SELECT after, content FROM chat_outbox WHERE id = ?", message["id"]).fetchone()
        return row[0], row[1]

    def settle(self, message: Outgoing, *, is_sent: bool, sent_as: str = "") -> None:
        """Record a try at sending.

        A second try is sent as no reply, since the message that it answers may be gone or too old. A silent
        line is given up untold, and at once where nothing is edited: such a platform may refuse it and take a reply.
        """
        id, tries = message["id"], message["tries"]
        if is_sent:  # What was dropped while this was on its way is still to be told.
            with self._db.transaction():
                self.note_message(message, sent_as)
                sql = "UPDATE chat_outbox SET dropped = dropped - ?, after = NULL WHERE id = ?"
                self._db.run(sql, message["dropped"] or 1, id)
                self._db.run("DELETE FROM chat_outbox WHERE id = ? AND dropped <= 0", id)
        elif message["is_silent"] and (tries + 1 >= MAX_TRIES or not PLATFORMS[message["platform"]].edits):
            self._db.run("DELETE FROM chat_outbox WHERE id = ? AND is_silent", id)
        elif message["fallback"] and tries + 1 >= MAX_FILE_TRIES:
            sql = f"UPDATE chat_outbox SET text = coalesce(fallback, text), tries = 0, {_AS_UNTRIED_TEXT} WHERE id = ?"
            self._db.run(sql, id)
        elif message["dropped"] or tries + 1 < MAX_TRIES:
            wait = min(2 ** min(tries, MAX_TRIES), NOTICE_RETRY_SECONDS) if message["dropped"] else 2**tries
            sql = "UPDATE chat_outbox SET tries = tries + 1, due = ?, reply_to = NULL WHERE id = ?"
            self._db.run(sql, self._clock.now() + wait, id)
        elif self._db.value("SELECT dropped = 0 FROM chat_outbox WHERE id = ?", id):
            self._count_dropped(id)

    def _count_dropped(self, head: int) -> None:
        """Add one to the notice at the head of a queue. A message that stands there becomes the notice."""
        sql = "UPDATE chat_outbox SET dropped = dropped + 1, text = '', reply_to = NULL WHERE id = ?"
        self._db.run(sql, head)
        self._db.run(f"UPDATE chat_outbox SET tries = 0, {_AS_UNTRIED_TEXT} WHERE id = ? AND dropped = 1", head)

    def forget_heard(self, before: float) -> None:
        self._db.run("DELETE FROM chat_heard WHERE at < ?", before)
