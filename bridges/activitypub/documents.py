"""Builds the ActivityStreams documents that the Zoo serves. It does no I/O."""

import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bridges.activitypub.store import StoredPost
from bridges.activitypub.vocabulary import Activity, Audience, Note, Object, Profile, WebFinger
from zoolib.wall_time import utc_stamp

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


def is_transient(status: int) -> bool:
    """Say whether a request that got this HTTP status may succeed later."""
    return status in (408, 429) or status >= 500


def as_html(text: str) -> str:
    paragraphs = (html.escape(each.strip()).replace("\n", "<br>") for each in text.split("\n\n") if each.strip())
    return "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)


def in_context(document: Object) -> dict[str, object]:
    return {"@context": CONTEXT, **document}


def choices_of(post: StoredPost) -> list[str]:
    """Give the choices of a poll. Any other post has none."""
    choices: list[str] = json.loads(post["choices"] or "[]")
    return choices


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

    def webfinger(self, soul: str) -> WebFinger:
        id = self.actor(soul)
        return {
            "subject": f"acct:{soul}@{self.host}",
            "aliases": [id],
            "links": [{"rel": "self", "type": MEDIA_TYPE, "href": id}],
        }

    def profile(self, soul: str, summary: str, facts: Mapping[str, str], pem: str) -> Profile:
        id = self.actor(soul)
        return {
            "id": id,
            "type": "Service",
            "preferredUsername": soul,
            "name": soul.title(),
            "summary": as_html(summary),
            "inbox": f"{id}/inbox",
            "outbox": f"{id}/outbox",
            "followers": f"{id}/followers",
            "attachment": [{"type": "PropertyValue", "name": k, "value": html.escape(v)} for k, v in facts.items()],
            "publicKey": {"id": self.key(soul), "owner": id, "publicKeyPem": pem},
        }

    def post(self, post: StoredPost, votes: Mapping[str, int], now: float) -> Note:
        """Build a post's Note or Question, or its Tombstone once it is deleted."""
        id, asker = self.object(post["id"]), post["asker"]
        if post["deleted"]:
            return {"id": id, "type": "Tombstone"}
        note: Note = {
            "id": id,
            "type": "Note",
            "attributedTo": self.actor(post["soul"]),
            "content": as_html(post["text"]),
            "published": utc_stamp(post["published"]),
        }
        audience = self._audience(post)
        note["to"] = audience["to"]
        if "cc" in audience:
            note["cc"] = audience["cc"]
        if asker:
            note["inReplyTo"] = post["answers"]
            note["tag"] = [{"type": "Mention", "href": asker}]
        return _as_poll(note, choices_of(post), votes, post["closes"], now) if post["closes"] else note

    def activity(self, type: str, post: StoredPost, note: Note) -> Activity:
        id, actor = f"{note['id']}/{type.lower()}", self.actor(post["soul"])
        return {"id": id, "type": type, "actor": actor, **self._audience(post), "object": note}

    def accept(self, soul: str, id: str, follow: str, follower: str) -> Activity:
        us = self.actor(soul)
        accepted: Activity = {"id": follow, "type": "Follow", "actor": follower, "object": us}
        return {"id": f"{us}#accepts/{id}", "type": "Accept", "actor": us, "to": [follower], "object": accepted}

    def _audience(self, post: StoredPost) -> Audience:
        askers = [post["asker"]] if post["asker"] else []
        if post["public"]:
            return {"to": [PUBLIC], "cc": [f"{self.actor(post['soul'])}/followers", *askers]}
        return {"to": askers}


def _as_poll(note: Note, choices: Sequence[str], votes: Mapping[str, int], closes: float, now: float) -> Note:
    poll: Note = {**note, "type": "Question", "endTime": utc_stamp(closes), "votersCount": sum(votes.values())}
    poll["oneOf"] = [
        {"type": "Note", "name": choice, "replies": {"type": "Collection", "totalItems": votes.get(choice, 0)}}
        for choice in choices
    ]
    if closes <= now:
        poll["closed"] = utc_stamp(closes)
    return poll
