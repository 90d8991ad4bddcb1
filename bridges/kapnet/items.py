"""Signs and parses TXXMs and knots, which are Nostr events, and ranks knots."""

import hashlib
import itertools
import re
from dataclasses import dataclass
from typing import NamedTuple

from bridges.kapnet.api import Txxm
from identities.keys import Key
from identities.nostr.events import Event, sign_event, tag, verify_event
from zoolib.errors import UsageError, ZooError
from zoolib.text import check_plain, parse_json, to_json

TXXM, KNOT = 7430, 7431
MAX_PARENTS, MAX_TIPS = 16, 256
MAX_DATA_BYTES, MAX_EVENT_BYTES = 16 * 1024, 36 * 1024
MIN_BITS, MAX_BITS = 8, 20
TYPE = re.compile(r"[a-z][a-z0-9_.-]{0,31}")
ID = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class Item:
    event: Event
    parents: list[str]  # TXXMs: a TXXM's parents, or a knot's tips.
    previous: str | None = None  # The knot on which a knot builds.
    work: int = 0  # The hashes that a knot's own proof is expected to cost.

    @property
    def id(self) -> str:
        return self.event["id"]

    @property
    def is_knot(self) -> bool:
        return self.event["kind"] == KNOT


class Knot(NamedTuple):
    id: str
    work: int  # Its own, and that of the knots under it.
    txxms: int
    height: int

    @property
    def rank(self) -> tuple[int, int, str]:
        """Give the key by which knots are compared. The lowest wins."""
        return -self.work, -self.txxms, self.id


def sign_txxm(key: Key, type: str, data: object, parents: list[str], now: float) -> Event:
    tags = [["t", type], *(["e", parent] for parent in parents)]
    try:
        check_plain(data)
        return parse_item(sign_event(key, TXXM, to_json(data), tags, int(now))).event
    except ZooError as error:
        raise UsageError(str(error)) from None


def mine(public: str, tips: list[str], previous: str | None, bits: int, created_at: int) -> list[list[str]]:
    """Find the tags with which this author's knot gets an id that starts with `bits` zero bits (NIP-13)."""
    tags = [*(["e", tip] for tip in tips), *([["knot", previous]] if previous else [])]
    head, tail = to_json([0, public, created_at, KNOT, [*tags, ["nonce", "?", str(bits)]], ""]).encode().split(b"?")
    start = hashlib.sha256(head)
    for nonce in itertools.count():
        attempt = start.copy()
        attempt.update(b"%d%s" % (nonce, tail))
        if _has_zero_bits(attempt.hexdigest(), bits):
            break
    return [*tags, ["nonce", str(nonce), str(bits)]]


def parse_item(untrusted_event: object) -> Item:
    event = verify_event(untrusted_event)
    parents = ["".join(row[1:2]) for row in event["tags"] if row[:1] == ["e"]]
    if not all(map(ID.fullmatch, parents)) or len(set(parents)) < len(parents):
        raise ZooError("parents are named by their ids, in 64 small hex digits, each once")
    if len(event["content"].encode()) > MAX_DATA_BYTES or len(to_json(event).encode()) > MAX_EVENT_BYTES:
        raise ZooError(f"a TXXM's data may have {MAX_DATA_BYTES:,} bytes, and its event {MAX_EVENT_BYTES:,}")
    if event["kind"] == KNOT:
        return _knot(event, parents)
    if event["kind"] != TXXM:
        raise ZooError(f"a TXXM has kind {TXXM} and a knot {KNOT}, not {event['kind']}")
    if not TYPE.fullmatch(tag(event, "t") or ""):
        raise ZooError("a TXXM's type has up to 32 small letters, digits and _ . -, and starts with a letter")
    if len(parents) > MAX_PARENTS:
        raise ZooError(f"a TXXM may have {MAX_PARENTS} parents")
    check_plain([[[[parse_json(event["content"])]]]])  # It must still fit inside the answer to a query.
    return Item(event, parents)


def show_txxm(event: Event) -> Txxm:
    return {
        "id": event["id"],
        "author": event["pubkey"],
        "timestamp": event["created_at"],
        "type": tag(event, "t"),
        "parents": [row[1] for row in event["tags"] if row[:1] == ["e"]],
        "data": parse_json(event["content"]),
    }


def _knot(event: Event, tips: list[str]) -> Item:
    claim = next((row[2] for row in event["tags"] if len(row) == 3 and row[0] == "nonce"), "")
    bits, previous = int(claim) if re.fullmatch("[0-9]{1,2}", claim) else 0, tag(event, "knot")
    if not (MIN_BITS <= bits <= MAX_BITS and _has_zero_bits(event["id"], bits)):
        raise ZooError(f"a knot's id must start with the zero bits that its nonce claims, {MIN_BITS} to {MAX_BITS}")
    if not 1 <= len(tips) <= MAX_TIPS or not (previous is None or ID.fullmatch(previous)):
        raise ZooError(f"a knot names 1 to {MAX_TIPS} tips, and the knot before it by its id")
    return Item(event, tips, previous, 2**bits)  # The claim counts, so a lucky hash earns nothing.


def _has_zero_bits(id: str, bits: int) -> bool:
    return int(id, 16) >> (256 - bits) == 0
