"""Reads ActivityStreams documents of other servers, and reduces an activity to what Prime acts on. No I/O."""

import re
from collections.abc import Mapping

from w3lib.html import remove_tags, replace_entities

from bridges.activitypub.capability import MAX_TEXT
from bridges.activitypub.documents import PUBLIC, Site
from bridges.activitypub.exchange import (
    MAX_CHOICE_CHARS,
    MAX_CHOICES,
    Actor,
    Ask,
    Deed,
    Delivered,
    Follow,
    Unfollow,
    Vote,
    is_id,
)
from bridges.host.messages import Json
from zoolib.errors import Denied, ZooError
from zoolib.text import one_line, visible


def each_of(untrusted: object) -> list[object]:
    """Give the values of a property, which may be written as one value or as a list."""
    return untrusted if isinstance(untrusted, list) else [] if untrusted is None else [untrusted]


def id_of(untrusted: object) -> str:
    """Give the id of an object, which may be written whole or as its id. It is empty if there is none."""
    id = untrusted.get("id") if isinstance(untrusted, dict) else untrusted
    return id if isinstance(id, str) and is_id(id) else ""


def read_activity(site: Site, soul: str, actor: Actor, untrusted: object, *, is_asker: bool) -> Delivered:
    """Read an activity that `actor` has signed. HTML is read only if it is an asker's."""
    if not isinstance(untrusted, dict) or not (id := id_of(untrusted)):
        raise ZooError("an activity is a JSON object with an id")
    if id_of(untrusted.get("actor")) != actor.id:
        raise Denied(f"{actor.id} signed an activity of another actor")
    return Delivered(soul=soul, actor=actor, id=id, deed=_deed(untrusted, site.actor(soul), actor.id, is_asker))


def leaver_of(untrusted: object) -> str:
    """Give the actor that an activity says has deleted itself, or nothing."""
    match untrusted:
        case {"type": "Delete", "actor": actor, "object": subject} if id_of(actor) == id_of(subject):
            return id_of(actor)
    return ""


def _deed(activity: Json, us: str, them: str, is_asker: bool) -> Deed | None:
    def ask(note: Json) -> Ask | None:
        if us not in (audience := _audience_of(activity) | _audience_of(note)):
            return None
        author, text = id_of(note.get("attributedTo", them)), _text_of(note) if is_asker else ""
        return Ask(note=id_of(note), author=author, text=text, is_public=PUBLIC in audience)

    subject = activity.get("object")
    match activity:
        case {"type": "Follow"} if id_of(subject) == us:
            return Follow()
        case {"type": "Undo", "object": {"type": "Follow", "object": whom}} if id_of(whom) == us:
            return Unfollow()
        case {"type": "Undo"}:
            return Unfollow(follow=id_of(subject))
        case {"type": "Delete"} if id_of(subject) == them:
            return Unfollow()
        case {"type": "Create", "object": {"type": "Note", "name": str(choice)} as note} if not note.get("content"):
            return Vote(poll=id_of(note.get("inReplyTo")), choice=choice) if len(choice) <= MAX_CHOICE_CHARS else None
        case {"type": "Create", "object": {"type": "Note" | "Question"} as note}:
            return ask(note)
        case {"type": "Question"}:
            return ask(activity)
    return None


def _audience_of(untrusted: Mapping[str, object]) -> set[str]:
    found = {id_of(each) for key in ("to", "cc", "bto", "bcc") for each in each_of(untrusted.get(key))}
    return {PUBLIC if id in ("Public", "as:Public") else id for id in found}


def _text_of(note: Json) -> str:
    markup = next((note[key] for key in ("content", "name") if isinstance(note.get(key), str)), "")
    options = [*each_of(note.get("oneOf")), *each_of(note.get("anyOf"))][:MAX_CHOICES]
    choices = [f"- {one_line(str(each.get('name')), MAX_CHOICE_CHARS)}" for each in options if isinstance(each, dict)]
    lines = re.sub(r"<br ?/?>|</li>", "\n", markup[: 4 * MAX_TEXT]).replace("</p>", "\n\n")
    words = re.sub(r"&#\d{16,};?", "", remove_tags(lines))  # Such a number is too long for `int`.
    text = visible(replace_entities(words)).encode(errors="replace").decode()
    return "\n".join([text.strip()[:MAX_TEXT], *choices]).strip()
