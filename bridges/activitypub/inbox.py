"""Acts on signed activities. Anyone may follow and vote; only a soul's askers reach its model."""

import hashlib
import re
import secrets
from collections import Counter
from dataclasses import dataclass

from bridges.activitypub.capability import MAX_TEXT, ActivityPub
from bridges.activitypub.delivery import Deliveries
from bridges.activitypub.documents import PUBLIC, Actor, Site, audience_of, choices_of, each_of, id_of
from bridges.activitypub.questions import Questions
from bridges.activitypub.settings import ActivityPubSettings
from bridges.activitypub.store import FediverseStore
from bridges.authority.audit import Audit
from bridges.host.api import Config
from bridges.host.messages import Json
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Busy, Denied, ZooError
from zoolib.text import one_line, to_json, visible

ACTIVITIES_PER_HOUR = 2000  # From each server.
ACTIVITIES_IN_ALL = 20_000
AUDITED_PER_HOUR = 200  # Refusals. Anyone can cause one, and they must not fill the disk.


@dataclass(eq=False)
class Inbox:
    settings: Config[ActivityPubSettings]
    db: Database
    clock: Clock
    audit: Audit
    store: FediverseStore
    deliveries: Deliveries
    questions: Questions

    def __post_init__(self) -> None:
        self._hour = 0.0
        self._counts: Counter[str] = Counter()

    def take(self, soul: str, actor: Actor, untrusted: object) -> None:
        """Act on an activity, wholly and only once, since a sender repeats what it does not know to have arrived."""
        if not isinstance(untrusted, dict) or not (id := id_of(untrusted)):
            raise ZooError("an activity is a JSON object with an id")
        if id_of(untrusted.get("actor")) != actor.id:
            raise Denied(f"{actor.id} signed an activity of another actor")
        if not self._has_room(_server(actor.id), ACTIVITIES_PER_HOUR) or not self._has_room("all", ACTIVITIES_IN_ALL):
            raise Busy("too many activities this hour")
        with self.db.transaction():
            is_new = self.store.is_new(hashlib.sha256(to_json([soul, actor.id, id]).encode()).digest())
            if is_new and (effect := self._act(soul, actor, untrusted)):
                self.audit.record(soul, "call", ActivityPub.key, effect, f"by {actor.id}: {id}")

    def audit_refusal(self, soul: str, error: ZooError) -> None:
        if self._has_room("refusals", AUDITED_PER_HOUR):
            self.audit.record(soul, "denied", ActivityPub.key, "request", str(error))

    async def synced(self) -> None:
        """Wait until all that was taken is on the disk."""
        await self.db.synced()

    def _act(self, soul: str, actor: Actor, activity: Json) -> str | None:
        """Act on a new activity, and give the name of what was done, if anything was."""
        site, subject = Site(self.settings().url), activity.get("object")
        match activity:
            case {"type": "Follow"} if id_of(subject) == site.actor(soul):
                self.store.follow(soul, actor.id, actor.shared_inbox, activity["id"])
                accept = site.accept(soul, secrets.token_hex(8), activity["id"], actor.id)
                self.deliveries.enqueue(soul, [actor.inbox], accept)
                return "follow"
            case {"type": "Undo", "object": {"type": "Follow", "object": whom}} if id_of(whom) == site.actor(soul):
                return "unfollow" if self.store.unfollow(soul, actor.id) else None
            case {"type": "Undo"}:
                return "unfollow" if self.store.unfollow(soul, actor.id, id_of(subject)) else None
            case {"type": "Delete"} if id_of(subject) == actor.id:
                return "unfollow" if self.store.unfollow(soul, actor.id) else None
            case {"type": "Create", "object": {"type": "Note", "name": str(choice)} as note} if not note.get("content"):
                return self._vote(actor, id_of(note.get("inReplyTo")), choice)
            case {"type": "Create", "object": {"type": "Note" | "Question"} as note}:
                return self._ask(soul, actor, note, audience_of(activity) | audience_of(note))
            case {"type": "Question"}:
                return self._ask(soul, actor, activity, audience_of(activity))
        return None

    def _vote(self, actor: Actor, poll: str, choice: str) -> str | None:
        post = self.store.post(poll.removeprefix(Site(self.settings().url).object("")))
        if not post or (post["closes"] or 0) <= self.clock.now() or choice not in choices_of(post):
            return None
        self.store.vote(post["id"], actor.id, choice)
        return "vote"

    def _ask(self, soul: str, actor: Actor, note: Json, audience: set[str]) -> str | None:
        settings, id = self.settings(), id_of(note)
        if Site(settings.url).actor(soul) not in audience or self.store.question(soul, id):
            return None
        if actor.id not in settings.actor(soul).askers:
            raise Denied(f"{actor.id} is not among the askers of {soul}")
        self.questions.require_grant(soul)
        if _server(id) != _server(actor.id) or id_of(note.get("attributedTo", actor.id)) != actor.id:
            raise Denied(f"{actor.id} sent a note that is not its own")
        if not (text := _text_of(note)):
            return None
        if not self._has_room(f"questions of {actor.id}", settings.questions_per_hour):
            raise Busy(f"{actor.id} has asked all that it may this hour")
        self.questions.ask(soul, actor, id, text, is_public=PUBLIC in audience)
        return "ask"

    def _has_room(self, what: str, most: int) -> bool:
        if (hour := self.clock.steady() // 3600) != self._hour or len(self._counts) > 2 * ACTIVITIES_IN_ALL:
            self._hour, self._counts = hour, Counter()
        self._counts[what] += 1
        return self._counts[what] <= most


def _server(id: str) -> str:
    return "/".join(id.split("/")[:3])


def _text_of(note: Json) -> str:
    from w3lib.html import remove_tags, replace_entities  # Only a Zoo that takes questions needs them.

    markup = next((note[key] for key in ("content", "name") if isinstance(note.get(key), str)), "")
    options = [*each_of(note.get("oneOf")), *each_of(note.get("anyOf"))][:20]
    choices = [f"- {one_line(str(option.get('name')), 100)}" for option in options if isinstance(option, dict)]
    lines = re.sub(r"<br ?/?>|</li>", "\n", markup[: 4 * MAX_TEXT]).replace("</p>", "\n\n")
    words = re.sub(r"&#\d{16,};?", "", remove_tags(lines))  # Such a number is too long for `int`.
    text = visible(replace_entities(words)).encode(errors="replace").decode()
    return "\n".join([text.strip()[:MAX_TEXT], *choices]).strip()
