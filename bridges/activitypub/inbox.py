"""What a signed activity may do. Anyone may follow and vote; only a soul's askers reach its model."""

import hashlib
import json
import secrets
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from bridges.activitypub.capability import MAX_TEXT, ActivityPub
from bridges.activitypub.documents import PUBLIC, audience_of, each_of, id_of
from bridges.activitypub.instance import Instance
from bridges.activitypub.remote import Actor
from bridges.declare import Run
from bridges.host.html import reduce_html
from bridges.host.messages import Json
from bus.signal import sign_signal
from zoolib.aio import Bell
from zoolib.database import Row
from zoolib.errors import Busy, Denied, ZooError
from zoolib.text import one_line, to_json

SENDER = "fediverse"
PRINCIPAL = "activitypub:asker"  # It holds nothing, so a run that serves it can ask no other soul.
ACTIVITIES_PER_HOUR = 2000  # From each server.
ACTIVITIES_IN_ALL = 20_000
AUDITED_PER_HOUR = 200  # Refusals. Anyone can cause one, and they must not fill the disk.


class Inbox:
    def __init__(self, instance: Instance) -> None:
        self._instance, self._store = instance, instance.store
        self._hour = 0.0
        self._counts: Counter[str] = Counter()

    def take(self, soul: str, actor: Actor, untrusted: object) -> None:
        """All or nothing, and once: a sender repeats what it does not know to have arrived."""
        if not isinstance(untrusted, dict) or not (id := id_of(untrusted)):
            raise ZooError("an activity is a JSON object with an id")
        if id_of(untrusted.get("actor")) != actor.id:
            raise Denied(f"{actor.id} signed an activity of another actor")
        if not self._has_room(_server(actor.id), ACTIVITIES_PER_HOUR) or not self._has_room("all", ACTIVITIES_IN_ALL):
            raise Busy("too many activities this hour")
        with self._instance.db.transaction():
            is_new = self._store.is_new(hashlib.sha256(to_json([soul, actor.id, id]).encode()).digest())
            if is_new and (effect := self._act(soul, actor, untrusted)):
                self._instance.audit.record(soul, "call", ActivityPub.key, effect, f"by {actor.id}: {id}")

    def refused(self, soul: str, error: ZooError) -> None:
        if self._has_room("refusals", AUDITED_PER_HOUR):
            self._instance.audit.record(soul, "denied", ActivityPub.key, "request", str(error))

    async def answer(self) -> None:
        """Puts the reply to each question before the operator, those from before a restart included."""
        bell = Bell()
        with self._instance.events.signal.listening(lambda signal: bell.ring() if signal.to == SENDER else None):
            while True:
                for question in self._instance.db.rows("SELECT * FROM ap_questions WHERE signal IS NOT NULL"):
                    if not self._instance.signals.is_queued(question["signal"]):
                        await self._propose(question)
                before = self._instance.clock.now() - self._instance.roster().oversight.keep_days * 86400
                self._instance.db.run("DELETE FROM ap_questions WHERE asked < ?", before)
                await bell.wait(3600)

    def _act(self, soul: str, actor: Actor, activity: Json) -> str | None:
        """The name of what was done, if anything was."""
        site, subject = self._instance.site, activity.get("object")
        match activity:
            case {"type": "Follow"} if id_of(subject) == site.actor(soul):
                self._store.follow(soul, actor.id, actor.shared_inbox, activity["id"])
                self._instance.send(
                    soul, [actor.inbox], site.accept(soul, secrets.token_hex(8), activity["id"], actor.id)
                )
                return "follow"
            case {"type": "Undo", "object": {"type": "Follow", "object": whom}} if id_of(whom) == site.actor(soul):
                return "unfollow" if self._store.unfollow(soul, actor.id) else None
            case {"type": "Undo"}:
                return "unfollow" if self._store.unfollow(soul, actor.id, id_of(subject)) else None
            case {"type": "Delete"} if id_of(subject) == actor.id:
                return "unfollow" if self._store.unfollow(soul, actor.id) else None
            case {"type": "Create", "object": {"type": "Note", "name": str(choice)} as note} if not note.get("content"):
                return self._vote(actor, id_of(note.get("inReplyTo")), choice)
            case {"type": "Create", "object": {"type": "Note" | "Question"} as note}:
                return self._ask(soul, actor, note, audience_of(activity) | audience_of(note))
            case {"type": "Question"}:
                return self._ask(soul, actor, activity, audience_of(activity))
        return None

    def _vote(self, actor: Actor, poll: str, choice: str) -> str | None:
        post = self._store.post(poll.removeprefix(self._instance.site.object("")))
        if not post or (post["closes"] or 0) <= self._instance.clock.now() or choice not in json.loads(post["choices"]):
            return None
        self._store.vote(post["id"], actor.id, choice)
        return "vote"

    def _ask(self, soul: str, actor: Actor, note: Json, audience: set[str]) -> str | None:
        instance, settings, id = self._instance, self._instance.settings, id_of(note)
        if self._instance.site.actor(soul) not in audience or self._store.question(soul, id):
            return None
        if actor.id not in settings.actors[soul].askers:
            raise Denied(f"{actor.id} is not among the askers of {soul}")
        if not instance.grants.live(soul, ActivityPub.key):
            raise Denied(f"{soul} does not hold {ActivityPub.key}, so it takes no questions")
        if _server(id) != _server(actor.id) or id_of(note.get("attributedTo", actor.id)) != actor.id:
            raise Denied(f"{actor.id} sent a note that is not its own")
        if not (text := _text_of(note)):
            return None
        if not self._has_room(f"questions of {actor.id}", settings.questions_per_hour):
            raise Busy(f"{actor.id} has asked all that it may this hour")
        data = {"text": f"{actor.id} writes:\n{text}", "actor": actor.id, "note": id}
        request = sign_signal(instance.key, "request", SENDER, soul, instance.mask.within(data), instance.clock.now())
        instance.router.submit(
            replace(request, principal=PRINCIPAL, thread=_thread(soul, actor.id, PUBLIC in audience))
        )
        asked = {"asker": actor.id, "inbox": actor.inbox, "public": PUBLIC in audience, "asked": instance.clock.now()}
        instance.db.insert("ap_questions", soul=soul, note=id, signal=request.id, **asked)
        return "ask"

    async def _propose(self, question: Row) -> None:
        """In a thread of its own, so that the operator's verdict starts no turn."""
        instance, soul = self._instance, question["soul"]
        if (run := instance.runs.answering(soul, question["signal"])) and (text := (run["reply"] or "").strip()):
            cut = text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…"
            reply = {"note": question["note"], "text": cut, "public": bool(question["public"])}
            with suppress(ZooError):  # The gate has audited it.
                await instance.gate.call(
                    Run(run["id"], soul, f"reply-{run['id']}"), ActivityPub.key, "fediverse_reply", reply
                )
        instance.db.run("UPDATE ap_questions SET signal = NULL WHERE soul = ? AND note = ?", soul, question["note"])

    def _has_room(self, what: str, most: int) -> bool:
        if (hour := self._instance.clock.steady() // 3600) != self._hour or len(self._counts) > 2 * ACTIVITIES_IN_ALL:
            self._hour, self._counts = hour, Counter()
        self._counts[what] += 1
        return self._counts[what] <= most


def _thread(soul: str, asker: str, is_public: bool) -> str:
    """One conversation with each asker in public and one in private, so that neither leaks into another."""
    return hashlib.sha256(to_json([SENDER, soul, asker, is_public]).encode()).hexdigest()


def _server(id: str) -> str:
    return "/".join(id.split("/")[:3])


def _text_of(note: Json) -> str:
    markup = next((note[key] for key in ("content", "name") if isinstance(note.get(key), str)), "")
    options = [*each_of(note.get("oneOf")), *each_of(note.get("anyOf"))][:20]
    choices = [f"- {one_line(str(option.get('name')), 100)}" for option in options if isinstance(option, dict)]
    return "\n".join([reduce_html(markup[: 4 * MAX_TEXT]).text[:MAX_TEXT], *choices]).strip()
