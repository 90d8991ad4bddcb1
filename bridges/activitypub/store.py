"""What the actors keep: posts, followers, votes, questions, and the deliveries that are still owed."""

from collections.abc import Iterable

from bridges.declare import Verdict
from zoolib.database import Database, Row, Schema
from zoolib.errors import Busy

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
    ],
)
_SHOWN = "FROM ap_posts WHERE soul = ? AND public AND NOT deleted"


class Store:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def post(self, id: str) -> Row | None:
        return self._db.row("SELECT * FROM ap_posts WHERE id = ?", id)

    def public_posts(self, soul: str, limit: int, before: int = 2**62) -> list[Row]:
        return self._db.rows(f"SELECT * {_SHOWN} AND seq < ? ORDER BY seq DESC LIMIT ?", soul, before, limit)

    def count_posts(self, soul: str) -> int:
        return int(self._db.value(f"SELECT count(*) {_SHOWN}", soul))

    def erase(self, id: str) -> None:
        self._db.run("UPDATE ap_posts SET deleted = 1, text = '', choices = NULL, closes = NULL WHERE id = ?", id)
        self._db.run("DELETE FROM ap_votes WHERE post = ?", id)
        self._db.run("DELETE FROM ap_deliveries WHERE post = ?", id)

    def votes(self, post: str) -> dict[str, int]:
        return dict(self._db.run("SELECT choice, count(*) FROM ap_votes WHERE post = ? GROUP BY choice", post))

    def vote(self, post: str, actor: str, choice: str) -> None:
        """An actor's first vote stands."""
        if self._db.value("SELECT count(*) FROM ap_votes WHERE post = ?", post) < MAX_VOTES:
            self._db.run("INSERT OR IGNORE INTO ap_votes VALUES (?, ?, ?)", post, actor, choice)

    def followers(self, soul: str) -> list[Row]:
        return self._db.rows("SELECT * FROM ap_followers WHERE soul = ? ORDER BY actor", soul)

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

    def question(self, soul: str, note: str) -> Row | None:
        return self._db.row("SELECT * FROM ap_questions WHERE soul = ? AND note = ?", soul, note)

    def is_new(self, digest: bytes) -> bool:
        """True only the first time."""
        added = self._db.run("INSERT OR IGNORE INTO ap_seen (digest) VALUES (?)", digest)
        if is_new := bool(added.rowcount):
            self._db.run("DELETE FROM ap_seen WHERE seq <= ?", (added.lastrowid or 0) - MAX_SEEN)
        return is_new

    def owe(self, soul: str, inboxes: Iterable[str], body: str, post: str | None = None) -> None:
        if self._db.value("SELECT count(*) FROM ap_deliveries") >= MAX_DELIVERIES:
            raise Busy(f"{MAX_DELIVERIES:,} deliveries to the fediverse wait already; see `zoo fediverse status`")
        for inbox in dict.fromkeys(inboxes):
            self._db.insert("ap_deliveries", soul=soul, inbox=inbox, body=body, post=post)

    def settle(self, delivery: Row, refusal: str | None) -> None:
        """Ends a delivery, and notes at its post whether the inbox took it."""
        self._db.run("DELETE FROM ap_deliveries WHERE id = ?", delivery["id"])
        sql = "UPDATE ap_posts SET delivered = delivered + (?1 IS NULL), refusal = coalesce(?1, refusal) WHERE id = ?2"
        self._db.run(sql, refusal, delivery["post"])

    def owed_to(self, inbox: str) -> list[Row]:
        return self._db.rows("SELECT id, post FROM ap_deliveries WHERE inbox = ?", inbox)

    def verdict(self, id: str) -> Verdict:
        """A post is done once one inbox has it. With no follower, being served is all that can be done."""
        post = self.post(id)
        if post is None or post["deleted"]:
            return Verdict("failed", "It was deleted before any inbox took it.")
        if post["delivered"]:
            return Verdict("done")
        if owed := self._db.row("SELECT attempts, error FROM ap_deliveries WHERE post = ? ORDER BY attempts", id):
            why = f" ({owed['error']})" if owed["error"] else ""
            return Verdict("queued", f"No inbox has taken it yet{why}.", not owed["attempts"])
        served = " It is still served in public." if post["public"] else ""
        return (
            Verdict("refused", f"No inbox took it: {post['refusal']}.{served}") if post["refusal"] else Verdict("done")
        )

    def next_deliveries(self, limit: int) -> list[Row]:
        """The oldest for each inbox, so that each gets its activities in order. The soonest come first."""
        heads = "SELECT min(id) FROM ap_deliveries GROUP BY inbox"
        return self._db.rows(f"SELECT * FROM ap_deliveries WHERE id IN ({heads}) ORDER BY due, id LIMIT ?", limit)
