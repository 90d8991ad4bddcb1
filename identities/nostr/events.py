"""Nostr events (NIP-01): signing them, and verifying those of others."""

import hashlib
import re
from typing import TypedDict, cast

from identities.keys import Key, verify
from zoolib.errors import ZooError
from zoolib.text import to_json

_HEX = re.compile(r"[0-9a-f]*")


class Event(TypedDict):
    id: str
    pubkey: str
    created_at: int
    kind: int
    tags: list[list[str]]
    content: str
    sig: str


def event_id(pubkey: str, created_at: int, kind: int, tags: list[list[str]], content: str) -> str:
    return hashlib.sha256(to_json([0, pubkey, created_at, kind, tags, content]).encode()).hexdigest()


def sign_event(key: Key, kind: int, content: str, tags: list[list[str]], created_at: int) -> Event:
    digest = event_id(key.public, created_at, kind, tags, content)
    signature = key.sign(bytes.fromhex(digest)).hex()
    return Event(
        id=digest, pubkey=key.public, created_at=created_at, kind=kind, tags=tags, content=content, sig=signature
    )


def verify_event(untrusted: object) -> Event:
    """Check an event's shape, id and signature, and give it with just its seven fields."""
    if not (isinstance(untrusted, dict) and _well_formed(untrusted)):
        raise ZooError("not a Nostr event: a field is missing or has the wrong type")
    event = cast(Event, {name: untrusted[name] for name in Event.__annotations__})
    try:
        digest = event_id(event["pubkey"], event["created_at"], event["kind"], event["tags"], event["content"])
    except UnicodeEncodeError:
        raise ZooError("the event holds half of a surrogate pair") from None
    if digest != event["id"]:
        raise ZooError("the event's id does not match its content")
    if not verify(bytes.fromhex(event["pubkey"]), bytes.fromhex(digest), bytes.fromhex(event["sig"])):
        raise ZooError("the event's signature is wrong")
    return event


def tag(event: Event, name: str) -> str | None:
    """Give the value of the first tag with this name."""
    return next((row[1] for row in event["tags"] if len(row) > 1 and row[0] == name), None)


def _well_formed(event: dict[object, object]) -> bool:
    tags = event.get("tags")
    return (
        all(_is_hex(event.get(name), size) for name, size in (("id", 64), ("pubkey", 64), ("sig", 128)))
        and _is_count(event.get("created_at"), 2**53)
        and _is_count(event.get("kind"), 2**16)
        and isinstance(event.get("content"), str)
        and isinstance(tags, list)
        and all(isinstance(row, list) and all(isinstance(item, str) for item in row) for row in tags)
    )


def _is_hex(value: object, size: int) -> bool:
    return isinstance(value, str) and len(value) == size and _HEX.fullmatch(value) is not None


def _is_count(value: object, below: int) -> bool:
    return type(value) is int and 0 <= value < below
