"""Stores the actors' posts, followers, votes and questions, and the deliveries that still wait."""

from collections.abc import Iterable, Sequence
from typing import TypedDict, cast

from bridges.activitypub.settings import is_handle
from bridges.declare import Verdict
from zoolib.database import Database, Schema
from zoolib.errors import Busy
from zoolib.text import to_json

MAX_FOLLOWERS = 5000  # For each soul.
MAX_VOTES = 20_000  # For each poll.
MAX_DELIVERIES = 50_000
MAX_SEEN = 100_000

SCHEMA = Schema(
    "activitypub",
    [
        """
        CREATE TABLE ap_posts (
            seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, soul TEXT NOT NULL, run INTEGER NOT NULL,
            published REAL NOT NULL, text TEXT NOT NULL, public INTEGER NOT NULL DEFAULT 1, asker TEXT, inbox TEXT,
            answers TEXT, choices TEXT, closes REAL, deleted INTEGER NOT NULL DEFAULT 0);
        CREATE TABLE ap_followers (
            soul TEXT NOT NULL, actor TEXT NOT NULL, inbox TEXT NOT NULL, follow TEXT NOT NULL,
            PRIMARY KEY (soul, actor));
        CREATE TABLE ap_votes (
            post TEXT NOT NULL, actor TEXT NOT NULL, choice TEXT NOT NULL, PRIMARY KEY (post, actor));
        CREATE TABLE ap_questions (
            soul TEXT NOT NULL, note TEXT NOT NULL, asker TEXT NOT NULL, inbox TEXT NOT NULL, public INTEGER NOT NULL,
            asked REAL NOT NULL, signal TEXT, PRIMARY KEY (soul, note));
        CREATE TABLE ap_seen (seq INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE);
        CREATE TABLE ap_deliveries (
            id INTEGER PRIMARY KEY AUTOINCREMENT, soul TEXT NOT NULL, inbox TEXT NOT NULL, body TEXT NOT NULL,
            post TEXT, attempts INTEGER NOT NULL DEFAULT 0, due REAL NOT NULL DEFAULT 0, error TEXT);
        CREATE INDEX ap_deliveries_by_inbox ON ap_deliveries (inbox, id)
        """,
        """
        ALTER TABLE ap_posts ADD COLUMN delivered INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE ap_posts ADD COLUMN refusal TEXT;
        CREATE INDEX ap_deliveries_by_post ON ap_deliveries (post)
        """,
        "CREATE TABLE ap_handles (handle TEXT PRIMARY KEY, actor TEXT NOT NULL, first TEXT NOT NULL)",
    ],
)
_SHOWN = "FROM ap_posts WHERE soul = ? AND public AND NOT deleted"


class StoredPost(TypedDict):
    seq: int
    id: str
    soul: str
    run: int
    published: float
    text: str
    public: int
    asker: str | None  # Only a reply has this and the next two.
    inbox: str | None
    answers: str | None
    choices: str | None  # Only a poll has these, as a JSON list, and the next.
    closes: float | None
    deleted: int
    delivered: int  # How many inboxes have taken it.
    refusal: str | None


class Follower(TypedDict):
    soul: str
    actor: str
    inbox: str
    follow: str  # The id of its Follow activity.


class Question(TypedDict):
    soul: str
    note: str
    asker: str
    inbox: str
    public: int
    asked: float
    signal: str | None  # The request to the soul, until its reply has been proposed.


class Delivery(TypedDict):
    id: int
    soul: str
    inbox: str
    body: str
    post: str | None
    attempts: int
    due: float
    error: str | None


class FediverseStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def add_post(self, id: str, soul: str, run: int, text: str, now: float) -> None:
        self._db.insert("ap_posts", id=id, soul=soul, run=run, published=now, text=text)

    def make_poll(self, id: str, choices: Sequence[str], closes: float) -> None:
        self._db.run("UPDATE ap_posts SET choices = ?, closes = ? WHERE id = ?", to_json(choices), closes, id)

    def make_reply(self, id: str, question: Question, *, is_public: bool) -> None:
        sql = "UPDATE ap_posts SET public = ?, answers = ?, asker = ?, inbox = ? WHERE id = ?"
        self._db.run(sql, is_public, question["note"], question["asker"], question["inbox"], id)

    def post(self, id: str) -> StoredPost | None:
        return cast(StoredPost | None, self._db.row("SELECT * FROM ap_posts WHERE id = ?", id))

    def public_posts(self, soul: str, limit: int, before: int | None = None) -> list[StoredPost]:
        """Give the newest public posts, or those before a sequence number, newest first."""
        sql = f"SELECT * {_SHOWN} AND seq < ? ORDER BY seq DESC LIMIT ?"
        return cast(list[StoredPost], self._db.rows(sql, soul, 2**62 if before is None else before, limit))

    def count_posts(self, soul: str) -> int:
        return int(self._db.value(f"SELECT count(*) {_SHOWN}", soul))

    def erase(self, id: str) -> None:
        self._db.run("UPDATE ap_posts SET deleted = 1, text = '', choices = NULL, closes = NULL WHERE id = ?", id)
        self._db.run("DELETE FROM ap_votes WHERE post = ?", id)
        self._db.run("DELETE FROM ap_deliveries WHERE post = ?", id)

    def votes(self, post: str) -> dict[str, int]:
        return dict(self._db.run("SELECT choice, count(*) FROM ap_votes WHERE post = ? GROUP BY choice", post))

    def vote(self, post: str, actor: str, choice: str) -> None:
        """Count a vote, unless the actor has voted already."""
        if self._db.value("SELECT count(*) FROM ap_votes WHERE post = ?", post) < MAX_VOTES:
            self._db.run("INSERT OR IGNORE INTO ap_votes VALUES (?, ?, ?)", post, actor, choice)

    def followers(self, soul: str) -> list[Follower]:
        return cast(list[Follower], self._db.rows("SELECT * FROM ap_followers WHERE soul = ? ORDER BY actor", soul))

    def count_followers(self, soul: str) -> int:
        return int(self._db.value("SELECT count(*) FROM ap_followers WHERE soul = ?", soul))

    def follow(self, soul: str, actor: str, inbox: str, follow: str) -> None:
        self.unfollow(soul, actor)
        if self.count_followers(soul) >= MAX_FOLLOWERS:
            raise Busy(f"{soul} has {MAX_FOLLOWERS} followers, which is all that it may have")
        self._db.insert("ap_followers", soul=soul, actor=actor, inbox=inbox, follow=follow)

    def unfollow(self, soul: str, actor: str, follow: str | None = None) -> bool:
        sql = "DELETE FROM ap_followers WHERE soul = ? AND actor = ? AND follow = coalesce(?, follow)"
        return bool(self._db.run(sql, soul, actor, follow).rowcount)

    def drop_followers_at(self, inbox: str) -> None:
        self._db.run("DELETE FROM ap_followers WHERE inbox = ?", inbox)

    def drop_follower(self, actor: str) -> list[str]:
        """End all that an actor follows, and give the souls that it followed."""
        return [soul for (soul,) in self._db.run("DELETE FROM ap_followers WHERE actor = ? RETURNING soul", actor)]

    def handles(self) -> dict[str, str]:
        """Map each handle that has been looked up to its actor's id, which is empty if none was found."""
        return dict(self._db.run("SELECT handle, actor FROM ap_handles"))

    def first_actor(self, handle: str) -> str:
        """Give the actor that a handle was first found to be, or nothing."""
        return "".join(first for (first,) in self._db.run("SELECT first FROM ap_handles WHERE handle = ?", handle))

    def set_handle(self, handle: str, actor: str) -> None:
        first = self.first_actor(handle) or actor
        self._db.run("INSERT OR REPLACE INTO ap_handles VALUES (?, ?, ?)", handle, actor, first)

    def forget_handle(self, handle: str) -> None:
        self._db.run("DELETE FROM ap_handles WHERE handle = ?", handle)

    def is_among(self, actor: str, accounts: Sequence[str]) -> bool:
        """Whether one of `accounts`, which are ids or handles, is this actor."""
        handles = self.handles()
        return bool(actor) and any(actor == (handles.get(each) if is_handle(each) else each) for each in accounts)

    def add_question(self, question: Question) -> None:
        self._db.insert("ap_questions", **question)

    def question(self, soul: str, note: str) -> Question | None:
        return cast(Question | None, self._db.row("SELECT * FROM ap_questions WHERE soul = ? AND note = ?", soul, note))

    def open_questions(self) -> list[Question]:
        """Give the questions whose reply has not been proposed yet."""
        return cast(list[Question], self._db.rows("SELECT * FROM ap_questions WHERE signal IS NOT NULL"))

    def close_question(self, question: Question) -> None:
        sql = "UPDATE ap_questions SET signal = NULL WHERE soul = ? AND note = ?"
        self._db.run(sql, question["soul"], question["note"])

    def forget_questions(self, before: float) -> None:
        self._db.run("DELETE FROM ap_questions WHERE asked < ?", before)

    def is_new(self, digest: bytes) -> bool:
        """Remember an activity's digest, and say whether this is its first time."""
        added = self._db.run("INSERT OR IGNORE INTO ap_seen (digest) VALUES (?)", digest)
        if is_new := bool(added.rowcount):
            self._db.run("DELETE FROM ap_seen WHERE seq <= ?", (added.lastrowid or 0) - MAX_SEEN)
        return is_new

    def enqueue(self, soul: str, inboxes: Iterable[str], body: str, post: str | None = None) -> None:
        if self._db.value("SELECT count(*) FROM ap_deliveries") >= MAX_DELIVERIES:
            raise Busy(f"{MAX_DELIVERIES:,} deliveries to the fediverse wait already; see `zoo fediverse status`")
        for inbox in dict.fromkeys(inboxes):
            self._db.insert("ap_deliveries", soul=soul, inbox=inbox, body=body, post=post)

    def settle(self, delivery: Delivery, refusal: str | None) -> None:
        """End a delivery, and note at its post whether the inbox took it."""
        self._db.run("DELETE FROM ap_deliveries WHERE id = ?", delivery["id"])
        sql = "UPDATE ap_posts SET delivered = delivered + (?1 IS NULL), refusal = coalesce(?1, refusal) WHERE id = ?2"
        self._db.run(sql, refusal, delivery["post"])

    def postpone(self, delivery: Delivery, until: float, why: str) -> None:
        sql = "UPDATE ap_deliveries SET attempts = attempts + 1, due = ?, error = ? WHERE id = ?"
        self._db.run(sql, until, why, delivery["id"])

    def deliveries_to(self, inbox: str) -> list[Delivery]:
        return cast(list[Delivery], self._db.rows("SELECT * FROM ap_deliveries WHERE inbox = ?", inbox))

    def backlog(self, soul: str) -> tuple[int, str | None]:
        """Give the number of a soul's waiting deliveries, and the error of one that has failed."""
        count, error = self._db.run("SELECT count(*), max(error) FROM ap_deliveries WHERE soul = ?", soul).fetchone()
        return count, error

    def verdict(self, id: str) -> Verdict:
        """Say how far a post has come.

        It is done once one inbox has it. With no follower, being served is all that can be done.
        """
        post = self.post(id)
        if post is None or post["deleted"]:
            return Verdict("failed", "It was deleted before any inbox took it.")
        if post["delivered"]:
            return Verdict("done")
        if waiting := self._db.row("SELECT attempts, error FROM ap_deliveries WHERE post = ? ORDER BY attempts", id):
            why = f" ({waiting['error']})" if waiting["error"] else ""
            return Verdict("queued", f"No inbox has taken it yet{why}.", not waiting["attempts"])
        if post["refusal"]:
            served = " It is still served in public." if post["public"] else ""
            return Verdict("refused", f"No inbox took it: {post['refusal']}.{served}")
        return Verdict("done")

    def next_deliveries(self, limit: int) -> list[Delivery]:
        """Give the oldest delivery for each inbox, so that each gets its activities in order. The soonest is first."""
        heads = "SELECT min(id) FROM ap_deliveries GROUP BY inbox"
        sql = f"SELECT * FROM ap_deliveries WHERE id IN ({heads}) ORDER BY due, id LIMIT ?"
        return cast(list[Delivery], self._db.rows(sql, limit))
