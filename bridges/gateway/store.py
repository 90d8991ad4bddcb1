"""Who is paired, which messages were heard, and what waits to be sent."""

import secrets

from bridges.gateway.platforms import Heard
from zoolib.clock import Clock
from zoolib.database import Database, Row, Schema
from zoolib.text import counted

MAX_WAITING = 200  # For each chat. Past it the oldest goes, and the chat is told.
MAX_TRIES = 12
NOTICE_RETRY_SECONDS = 300  # At most.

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
    ],
)


class ChatStore:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        db.migrate(SCHEMA)

    def pairs(self, platform: str | None = None) -> list[Row]:
        return self._db.rows("SELECT * FROM chat_pairs WHERE platform = coalesce(?, platform) ORDER BY since", platform)

    def pair_of(self, platform: str, sender: str) -> Row | None:
        return self._db.row("SELECT * FROM chat_pairs WHERE platform = ? AND sender = ?", platform, sender)

    def pair(self, platform: str, heard: Heard) -> None:
        values = (platform, heard.sender, heard.chat, heard.name, self._clock.now(), secrets.token_hex(32))
        self._db.run("REPLACE INTO chat_pairs VALUES (?, ?, ?, ?, ?, ?, 0)", *values)

    def unpair(self, pair: Row) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM chat_pairs WHERE platform = ? AND sender = ?", pair["platform"], pair["sender"])
            self._db.run("DELETE FROM chat_outbox WHERE platform = ? AND chat = ?", pair["platform"], pair["chat"])

    def update(self, pair: Row, **columns: object) -> None:
        sql = f"UPDATE chat_pairs SET {', '.join(f'{name} = ?' for name in columns)} WHERE platform = ? AND sender = ?"
        self._db.run(sql, *columns.values(), pair["platform"], pair["sender"])

    def is_news(self, platform: str, heard: Heard) -> bool:
        """True once for each message, however often its platform delivers or its sender edits it."""
        sql = "INSERT OR IGNORE INTO chat_heard VALUES (?, ?, ?, ?)"
        return self._db.run(sql, platform, heard.chat, heard.id, self._clock.now()).rowcount > 0

    def enqueue(self, pair: Row, text: str, reply_to: str | None) -> None:
        place = (pair["platform"], pair["chat"])
        queue = "SELECT id, dropped FROM chat_outbox WHERE platform = ? AND chat = ? ORDER BY id"
        with self._db.transaction():
            self._db.insert("chat_outbox", platform=place[0], chat=place[1], text=text, reply_to=reply_to)
            rows = self._db.rows(queue, *place)
            for oldest in [row for row in rows if not row["dropped"]][:-MAX_WAITING]:
                self._count_dropped(rows[0]["id"])
                if oldest is not rows[0]:
                    self._db.run("DELETE FROM chat_outbox WHERE id = ?", oldest["id"])

    def next_message(self, platform: str) -> Row | None:
        """Each chat keeps its order, and one that fails holds up no other."""
        heads = "SELECT min(id) FROM chat_outbox WHERE platform = ? GROUP BY chat"
        message = self._db.row(f"SELECT * FROM chat_outbox WHERE id IN ({heads}) ORDER BY due, id LIMIT 1", platform)
        if message and message["dropped"]:
            lost = counted(message["dropped"], "message")
            message["text"] = f"{lost} to you could not be delivered. See `zoo status`, `zoo approvals` and `zoo runs`."
        return message

    def settle(self, message: Row, *, is_sent: bool) -> None:
        """A second try is no reply, since the message that it answers may be gone or too old."""
        id, tries = message["id"], message["tries"]
        if is_sent:  # What was dropped while this was on its way is still to be told.
            with self._db.transaction():
                self._db.run("UPDATE chat_outbox SET dropped = dropped - ? WHERE id = ?", message["dropped"] or 1, id)
                self._db.run("DELETE FROM chat_outbox WHERE id = ? AND dropped <= 0", id)
        elif message["dropped"] or tries + 1 < MAX_TRIES:
            wait = min(2 ** min(tries, MAX_TRIES), NOTICE_RETRY_SECONDS) if message["dropped"] else 2**tries
            sql = "UPDATE chat_outbox SET tries = tries + 1, due = ?, reply_to = NULL WHERE id = ?"
            self._db.run(sql, self._clock.now() + wait, id)
        elif self._db.value("SELECT dropped = 0 FROM chat_outbox WHERE id = ?", id):
            self._count_dropped(id)

    def _count_dropped(self, head: int) -> None:
        """Adds one to the notice at the head of a queue. A message that stands there becomes the notice."""
        sql = "UPDATE chat_outbox SET dropped = dropped + 1, text = '', reply_to = NULL WHERE id = ?"
        self._db.run(sql, head)
        self._db.run("UPDATE chat_outbox SET tries = 0, due = 0 WHERE id = ? AND dropped = 1", head)

    def forget_heard(self, before: float) -> None:
        self._db.run("DELETE FROM chat_heard WHERE at < ?", before)
