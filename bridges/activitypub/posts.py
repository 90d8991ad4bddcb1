"""Publishes and deletes the actors' posts, and describes them to readers, souls and the operator."""

import secrets
from collections.abc import Container
from dataclasses import dataclass

from bridges.activitypub.api import ActorOverview, PostSummary
from bridges.activitypub.capability import ActivityPub, Poll, Post, Reply, Standing
from bridges.activitypub.delivery import Deliveries
from bridges.activitypub.documents import Site, choices_of
from bridges.activitypub.settings import ActivityPubSettings, is_handle
from bridges.activitypub.store import FediverseStore, Question, StoredPost
from bridges.activitypub.vocabulary import Note
from bridges.authority.audit import Audit
from bridges.host.api import Config, History
from bridges.host.trajectory import conversations
from bridges.run import Run
from bus.signal import OPERATOR
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, UsageError
from zoolib.text import one_line


@dataclass(eq=False)
class Posts:
    settings: Config[ActivityPubSettings]
    db: Database
    clock: Clock
    mask: Mask
    runs: History
    audit: Audit
    store: FediverseStore
    deliveries: Deliveries

    @property
    def _site(self) -> Site:
        return Site(self.settings().url)

    async def publish(self, run: Run, content: Post) -> str:
        """Store a post and its deliveries, and give its URL once they are on the disk."""
        id, now = secrets.token_hex(16), self.clock.now()
        url = self._site.object(id)
        with self.db.transaction():
            self.store.add_post(id, run.soul, run.id, content.text, now)
            if isinstance(content, Poll):
                self.store.make_poll(id, content.choices, now + content.hours * 3600)
            if isinstance(content, Reply):
                self.store.make_reply(id, self.answerable(run.soul, content.note), is_public=content.public)
            self._announce("Create", id)
        await self.db.synced()
        return url

    async def delete(self, id: str, actors: Container[str]) -> None:
        """Delete a post of one of `actors`, and tell those who got it."""
        post = self.store.post(id)
        if not post or post["deleted"] or post["soul"] not in actors:
            raise UsageError(f"no actor has a post {id[:40]!r}; `zoo fediverse status --json` lists the latest")
        with self.db.transaction():
            self.store.erase(id)
            self._announce("Delete", id)
            self.audit.record(OPERATOR, "call", ActivityPub.key, "delete", self._site.object(id))
        await self.db.synced()

    def answerable(self, soul: str, note: str) -> Question:
        """Give the question that a note asked. Raises `Denied` unless its author may still ask this soul."""
        settings, found = self.settings(), self.store.question(soul, note)
        asker = found["asker"] if found else ""
        if not found or not self.store.is_among(asker, settings.actor(soul).askers) or settings.blocks(asker):
            raise Denied(f"no actor who may ask {soul} has sent it the note {one_line(note, 100)}")
        return found

    def document(self, post: StoredPost, reader: str = "") -> Note:
        """Build a post's document for `reader`, the actor who signed the request, if one did."""
        document = self._site.post(post, self.store.votes(post["id"]), self.clock.now())
        if self.store.is_among(reader, self.settings().actor(post["soul"]).readers) and not post["deleted"]:
            document["trajectory"] = conversations(self.mask.within(self.runs.transcript(post["run"])))
        return document

    def standing(self, soul: str) -> Standing:
        """Describe a soul's reach to itself. A model reads this, so it holds no word of a stranger's."""
        return {"followers": self.store.count_followers(soul), "latest": self._latest(soul)}

    def overview(self, soul: str) -> ActorOverview:
        waiting, error = self.store.backlog(soul)
        actor, handles = self.settings().actor(soul), self.store.handles()
        return {
            "soul": soul,
            "handle": f"@{soul}@{self._site.host}",
            "id": self._site.actor(soul),
            "followers": [follower["actor"] for follower in self.store.followers(soul)],
            "handles": {each: handles.get(each) or None for each in (*actor.askers, *actor.readers) if is_handle(each)},
            "posts": self.store.count_posts(soul),
            "latest": self._latest(soul),
            "waiting": waiting,
            "error": error,
        }

    def _latest(self, soul: str) -> list[PostSummary]:
        return [self._summary(post) for post in self.store.public_posts(soul, 10)]

    def _summary(self, post: StoredPost) -> PostSummary:
        summary = PostSummary(id=self._site.object(post["id"]), text=one_line(post["text"]))
        if choices := choices_of(post):
            summary["votes"] = dict.fromkeys(choices, 0) | self.store.votes(post["id"])
        return summary

    def _announce(self, type: str, id: str) -> None:
        post = self.store.post(id)
        assert post
        inboxes = [follower["inbox"] for follower in self.store.followers(post["soul"])] if post["public"] else []
        if post["inbox"]:
            inboxes.append(post["inbox"])
        self.deliveries.enqueue(post["soul"], inboxes, self._site.activity(type, post, self.document(post)), id)
