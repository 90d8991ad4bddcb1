"""This Zoo as a fediverse instance: its actors, and what they publish."""

import json
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from bridges.activitypub.capability import ActivityPub, Poll, Post, Reply
from bridges.activitypub.documents import Site, in_context
from bridges.activitypub.remote import Servers
from bridges.activitypub.settings import ActivityPubSettings
from bridges.activitypub.signatures import Signer
from bridges.activitypub.store import Store
from bridges.authority.audit import Audit
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.dataspace.space import Fact
from bridges.declare import Run
from bridges.host.alerts import Alerts
from bridges.host.api import Config, History, Roster, Signals, Souls
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.trajectory import conversations
from bus.log import SignalLog
from bus.signal import OPERATOR
from identities.keys import Key
from identities.secrets import Mask
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database, Row
from zoolib.errors import Denied, UsageError
from zoolib.text import one_line, to_json


@dataclass(eq=False)
class Instance:
    settings: ActivityPubSettings
    keys: Mapping[str, RSAPrivateKey]
    roster: Config[Roster]
    db: Database
    clock: Clock
    mask: Mask
    runs: History
    audit: Audit
    gate: Gate
    events: Events
    alerts: Alerts
    signals: SignalLog
    grants: Grants
    key: Key
    router: Signals
    souls: Souls

    def __post_init__(self) -> None:
        self.site, self.store = Site(self.settings.url), Store(self.db)
        self.servers = Servers(self.clock, self.settings.hosts, plain_http=self.settings.url.startswith("http:"))
        self.signers = {soul: Signer(self.site.key(soul), key) for soul, key in self.keys.items()}
        self.owing = Bell()
        self.reconfigure(self.settings)

    def reconfigure(self, settings: ActivityPubSettings) -> None:
        self.settings = settings
        for soul in settings.actors if settings.blocked else ():
            for follower in self.store.followers(soul):
                if settings.blocks(follower["actor"]):
                    self.store.unfollow(soul, follower["actor"])

    def profile(self, soul: str) -> Json:
        offered = (method for methods in self.gate.offered(soul).values() for method in methods.values())
        tools = ", ".join(sorted(method.name for method in offered if method.is_tool))
        facts = {"Model": self.roster().model_name(soul) or "none", "Tools": tools or "none"}
        pem = self.signers[soul].key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        return self.site.profile(soul, self.settings.actors[soul].summary, facts, pem.decode())

    def document(self, post: Row, reader: str = "") -> Json:
        """`reader` is the actor whose signature the request bore."""
        document = self.site.post(post, self.store.votes(post["id"]), self.clock.now())
        if reader in self.settings.actors[post["soul"]].readers and not post["deleted"]:
            document["trajectory"] = conversations(self.mask.within(self.runs.transcript(post["run"])))
        return document

    def question(self, soul: str, note: str) -> Row:
        found = self.store.question(soul, note)
        if not found or found["asker"] not in self.settings.actors[soul].askers or self.settings.blocks(found["asker"]):
            raise Denied(f"no actor who may ask {soul} has sent it the note {one_line(note, 100)}")
        return found

    def publish(self, run: Run, content: Post) -> str:
        now = self.clock.now()
        row = {
            "id": (id := secrets.token_hex(16)),
            "soul": run.soul,
            "run": run.id,
            "published": now,
            "text": content.text,
        }
        if isinstance(content, Poll):
            row |= {"choices": to_json(content.choices), "closes": now + content.hours * 3600}
        if isinstance(content, Reply):
            asked = self.question(run.soul, content.note)
            row |= {"public": content.public, "answers": content.note, "asker": asked["asker"], "inbox": asked["inbox"]}
        with self.db.transaction():
            self.db.insert("ap_posts", **row)
            self._announce("Create", id)
        return self.site.object(id)

    def delete(self, id: str) -> None:
        post = self.store.post(id)
        if not post or post["deleted"] or post["soul"] not in self.signers:
            raise UsageError(f"no actor has a post {id[:40]!r}; `zoo fediverse status --json` lists the latest")
        with self.db.transaction():
            self.store.erase(id)
            self._announce("Delete", id)
            self.audit.record(OPERATOR, "call", ActivityPub.key, "delete", self.site.object(id))

    def send(self, soul: str, inboxes: Iterable[str], activity: Json, post: str | None = None) -> None:
        self.store.owe(soul, inboxes, to_json(in_context(activity)), post)
        self.db.after_commit(self.owing.ring)

    def standing(self, soul: str) -> dict[str, Any]:
        """A model reads this, so it holds no word of a stranger's."""
        posts = [
            {"id": self.site.object(post["id"]), "text": one_line(post["text"])}
            | ({"votes": self._tally(post)} if post["choices"] else {})
            for post in self.store.public_posts(soul, 10)
        ]
        return {"followers": self.store.count_followers(soul), "latest": posts}

    def fact(self, soul: str) -> Fact:
        counts = {"followers": self.store.count_followers(soul), "posts": self.store.count_posts(soul)}
        return {"kind": "actor", "soul": soul, "id": self.site.actor(soul), **counts}

    def overview(self, soul: str) -> dict[str, Any]:
        sql = "SELECT count(*) AS waiting, max(error) AS error FROM ap_deliveries WHERE soul = ?"
        return {
            "soul": soul,
            "handle": f"@{soul}@{self.site.host}",
            "id": self.site.actor(soul),
            "followers": [follower["actor"] for follower in self.store.followers(soul)],
            "posts": self.store.count_posts(soul),
            "latest": self.standing(soul)["latest"],
            **(self.db.row(sql, soul) or {}),
        }

    def _tally(self, post: Row) -> dict[str, int]:
        return dict.fromkeys(json.loads(post["choices"]), 0) | self.store.votes(post["id"])

    def _announce(self, type: str, id: str) -> None:
        post = self.store.post(id) or {}
        inboxes = [follower["inbox"] for follower in self.store.followers(post["soul"])] if post["public"] else []
        inboxes += [post["inbox"]] if post["inbox"] else []
        self.send(post["soul"], inboxes, self.site.activity(type, post, self.document(post)), id)
