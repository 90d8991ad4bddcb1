"""Decides the answer to each request that the listener has read. Every document here is of Prime's own making."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

from bridges.activitypub.documents import MEDIA_TYPE, in_context
from bridges.activitypub.exchange import Asker, Delivered, Departed, OutboxPage, PostPage, Refusal, SoulPage, Wish
from bridges.activitypub.inbox import Inbox
from bridges.activitypub.instance import Instance
from bridges.activitypub.posts import Posts
from bridges.activitypub.store import FediverseStore
from bridges.activitypub.vocabulary import Collection, CollectionPage, Object
from zoolib.errors import Busy, Denied, ZooError

PAGE = 20
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}  # An answer depends on who signed.


class Page(NamedTuple):
    status: int
    headers: Mapping[str, str]
    document: object = None


def failure(status: int, why: str = "") -> Page:
    return Page(status, {**HEADERS, "Content-Type": "application/json"}, {"error": why or HTTPStatus(status).phrase})


@dataclass(eq=False)
class Pages:
    instance: Instance
    store: FediverseStore
    posts: Posts
    inbox: Inbox
    facts_of: Callable[[str], Mapping[str, str]]  # What a soul's profile says of it.

    async def author(self, id: str) -> str:
        post = self.store.post(id)
        return post["soul"] if post and post["soul"] in self.instance.actors else ""

    async def is_asker(self, asker: Asker) -> bool:
        return self.inbox.is_asker(asker.soul, asker.actor)

    async def answer(self, wish: Wish) -> Page:
        soul = await self.author(wish.id) if isinstance(wish, PostPage) else wish.soul
        if isinstance(wish, Refusal):
            if soul in self.instance.actors:
                self.inbox.audit_refusal(soul, wish.cause)
            return failure(wish.status, wish.why)
        if soul not in self.instance.actors:
            return failure(404)
        if isinstance(wish, SoulPage):
            return self._about(wish)
        if isinstance(wish, Departed):
            self.inbox.see_off(wish.actor)
            await self.inbox.synced()
            return Page(202, {})
        signer = wish.actor if isinstance(wish, Delivered) else wish.reader
        try:
            if signer:
                self.instance.admit_actor(signer)
        except ZooError as error:
            self.inbox.audit_refusal(soul, str(error))
            return failure(401, "the signature could not be verified")
        if isinstance(wish, Delivered):
            return await self._take(wish)
        reader = signer.id if signer else ""
        return self._post(wish, reader) if isinstance(wish, PostPage) else self._outbox(wish, reader)

    def _about(self, wish: SoulPage) -> Page:
        soul, id = wish.soul, self.instance.site.actor(wish.soul)
        match wish.kind:
            case "webfinger":
                headers = {"Access-Control-Allow-Origin": "*", "Content-Type": "application/jrd+json"}
                return Page(200, headers, self.instance.site.webfinger(soul))
            case "profile":
                return _served(self.instance.profile(soul, self.facts_of(soul)))
            case "followers":
                return _served(_collection(f"{id}/followers", self.store.count_followers(soul)))
            case "outbox":
                collection = _collection(f"{id}/outbox", self.store.count_posts(soul))
                collection["first"] = f"{id}/outbox/end"
                return _served(collection)

    def _outbox(self, wish: OutboxPage, reader: str) -> Page:
        site, posts = self.instance.site, self.store.public_posts(wish.soul, PAGE + 1, wish.before)
        outbox = f"{site.actor(wish.soul)}/outbox"
        id = f"{outbox}/{'end' if wish.before is None else wish.before}"
        items = [site.activity("Create", post, self.posts.document(post, reader)) for post in posts[:PAGE]]
        page = CollectionPage(id=id, type="OrderedCollectionPage", partOf=outbox, orderedItems=items)
        if len(posts) > PAGE:
            page["next"] = f"{outbox}/{posts[PAGE - 1]['seq']}"
        return _served(page)

    def _post(self, wish: PostPage, reader: str) -> Page:
        post = self.store.post(wish.id)
        if not post or (not post["public"] and reader != post["asker"]):
            return failure(404)
        document = self.posts.document(post, reader)
        if wish.as_activity and not post["deleted"]:
            return _served(self.instance.site.activity("Create", post, document))
        return _served(document, 410 if post["deleted"] else 200)

    async def _take(self, activity: Delivered) -> Page:
        try:
            self.inbox.take(activity)
        except ZooError as error:
            self.inbox.audit_refusal(activity.soul, str(error))
            return failure(403 if isinstance(error, Denied) else 429 if isinstance(error, Busy) else 400, str(error))
        await self.inbox.synced()
        return Page(202, {})


def _collection(id: str, size: int) -> Collection:
    return {"id": id, "type": "OrderedCollection", "totalItems": size}


def _served(document: Object, status: int = 200) -> Page:
    return Page(status, {**HEADERS, "Content-Type": MEDIA_TYPE}, in_context(document))
