"""Who is paired, which messages were heard, and what waits to be sent."""

import secrets

from bridges.gateway import Heard
from bus.clock import Clock
from bus.database import Database, Row, Schema

MAX_WAITING = 200  # For each chat. Past it the oldest goes.
MAX_TRIES = 12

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
        """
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
        self._db.insert("chat_outbox", platform=place[0], chat=place[1], text=text, reply_to=reply_to)
        older = "SELECT id FROM chat_outbox WHERE platform = ? AND chat = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        self._db.run(f"DELETE FROM chat_outbox WHERE id IN ({older})", *place, MAX_WAITING)

    def next_message(self, platform: str) -> Row | None:
        """Each chat keeps its order, and one that fails holds up no other."""
        heads = "SELECT min(id) FROM chat_outbox WHERE platform = ? GROUP BY chat"
        return self._db.row(f"SELECT * FROM chat_outbox WHERE id IN ({heads}) ORDER BY due, id LIMIT 1", platform)

    def settle(self, message: Row, *, is_sent: bool) -> None:
        """A second try is no reply, since the message that it answers may be gone or too old."""
        if is_sent or message["tries"] + 1 >= MAX_TRIES:
            self._db.run("DELETE FROM chat_outbox WHERE id = ?", message["id"])
        else:
            sql = "UPDATE chat_outbox SET tries = tries + 1, due = ?, reply_to = NULL WHERE id = ?"
            self._db.run(sql, self._clock.now() + 2 ** message["tries"], message["id"])

    def forget_heard(self, before: float) -> None:
        self._db.run("DELETE FROM chat_heard WHERE at < ?", before)
