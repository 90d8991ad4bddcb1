"""Builds the ActivityStreams documents that the Zoo serves, and reads those of others. It does no I/O."""

import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from bridges.activitypub.store import StoredPost
from bridges.host.hosts import MAX_URL_CHARS
from bridges.host.messages import Json

MEDIA_TYPE = "application/activity+json"
STREAMS = "https://www.w3.org/ns/activitystreams"
PUBLIC = f"{STREAMS}#Public"
CONTEXT = [
    STREAMS,
    "https://w3id.org/security/v1",
    {
        "PropertyValue": "http://schema.org#PropertyValue",
        "value": "http://schema.org#value",
        "votersCount": "http://joinmastodon.org/ns#votersCount",
        "trajectory": {"@id": "urn:zoo-of-souls:trajectory", "@type": "@json"},
    },
]


def each_of(untrusted: object) -> list[object]:
    """Give the values of a property, which may be written as one value or as a list."""
    return untrusted if isinstance(untrusted, list) else [] if untrusted is None else [untrusted]


def id_of(untrusted: object) -> str:
    """Give the id of an object, which may be written whole or as its id. It is empty if there is none."""
    id = untrusted.get("id") if isinstance(untrusted, dict) else untrusted
    return id if isinstance(id, str) and len(id) <= MAX_URL_CHARS and id.isprintable() and " " not in id else ""


def audience_of(untrusted: Json) -> set[str]:
    found = {id_of(each) for key in ("to", "cc", "bto", "bcc") for each in each_of(untrusted.get(key))}
    return {PUBLIC if id in ("Public", "as:Public") else id for id in found}


def as_html(text: str) -> str:
    paragraphs = (html.escape(each.strip()).replace("\n", "<br>") for each in text.split("\n\n") if each.strip())
    return "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)


def in_context(document: Json) -> Json:
    return {"@context": CONTEXT} | document


def choices_of(post: StoredPost) -> list[str]:
    """Give the choices of a poll. Any other post has none."""
    choices: list[str] = json.loads(post["choices"] or "[]")
    return choices


@dataclass(frozen=True)
class Actor:
    """An actor of another server, as fetched from there."""

    id: str
    inbox: str
    shared_inbox: str
    pem: str
    fetched: float


@dataclass(frozen=True)
class Site:
    """Names and builds the documents that are served at one origin."""

    origin: str

    @property
    def host(self) -> str:
        return self.origin.partition("://")[2]

    def actor(self, soul: str) -> str:
        return f"{self.origin}/actor/{soul}"

    def key(self, soul: str) -> str:
        return f"{self.actor(soul)}#main-key"

    def object(self, id: str) -> str:
        return f"{self.origin}/object/{id}"

    def webfinger(self, soul: str) -> Json:
        link = {"rel": "self", "type": MEDIA_TYPE, "href": self.actor(soul)}
        return {"subject": f"acct:{soul}@{self.host}", "aliases": [self.actor(soul)], "links": [link]}

    def profile(self, soul: str, summary: str, facts: Mapping[str, str], pem: str) -> Json:
        id = self.actor(soul)
        return {
            "id": id,
            "type": "Service",
            "preferredUsername": soul,
            "name": soul.title(),
            "summary": as_html(summary),
            **{name: f"{id}/{name}" for name in ("inbox", "outbox", "followers")},
            "attachment": [{"type": "PropertyValue", "name": k, "value": html.escape(v)} for k, v in facts.items()],
            "publicKey": {"id": self.key(soul), "owner": id, "publicKeyPem": pem},
        }

    def post(self, post: StoredPost, votes: Mapping[str, int], now: float) -> Json:
        """Build a post's Note or Question, or its Tombstone once it is deleted."""
        id, asker = self.object(post["id"]), post["asker"]
        if post["deleted"]:
            return {"id": id, "type": "Tombstone"}
        note: Json = {
            "id": id,
            "type": "Note",
            "attributedTo": self.actor(post["soul"]),
            "content": as_html(post["text"]),
        }
        note |= {"published": _time(post["published"]), **self._audience(post)}
        if asker:
            note |= {"inReplyTo": post["answers"], "tag": [{"type": "Mention", "href": asker}]}
        if post["closes"]:
            note |= _poll(choices_of(post), votes, post["closes"], now)
        return note

    def activity(self, type: str, post: StoredPost, document: Json) -> Json:
        head = {"id": f"{document['id']}/{type.lower()}", "type": type, "actor": self.actor(post["soul"])}
        return head | self._audience(post) | {"object": document}

    def accept(self, soul: str, id: str, follow: str, follower: str) -> Json:
        us = self.actor(soul)
        accepted = {"id": follow, "type": "Follow", "actor": follower, "object": us}
        return {"id": f"{us}#accepts/{id}", "type": "Accept", "actor": us, "to": [follower], "object": accepted}

    def _audience(self, post: StoredPost) -> Json:
        askers = [post["asker"]] if post["asker"] else []
        if post["public"]:
            return {"to": [PUBLIC], "cc": [f"{self.actor(post['soul'])}/followers", *askers]}
        return {"to": askers}


def _poll(choices: Sequence[str], votes: Mapping[str, int], closes: float, now: float) -> Json:
    options = [
        {"type": "Note", "name": choice, "replies": {"type": "Collection", "totalItems": votes.get(choice, 0)}}
        for choice in choices
    ]
    poll = {"type": "Question", "oneOf": options, "endTime": _time(closes), "votersCount": sum(votes.values())}
    return poll | ({"closed": _time(closes)} if closes <= now else {})


def _time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
