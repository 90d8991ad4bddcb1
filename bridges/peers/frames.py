"""Signs, parses, cuts and joins frames.

A frame is a Nostr event from one Prime to another, with letters or verdicts on them.
"""

import base64
import re
import zlib
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from bridges.peers.letters import BATCH, Body, Letter, Verdicts
from identities.keys import Key
from identities.nostr.events import Event, sign_event, tag, verify_event
from zoolib.errors import Denied, ZooError
from zoolib.text import parse_json, to_json

FRAME_KIND, PIECE_KIND = 7421, 7422
FORMAT = "1"
MAX_FRAME_BYTES = 1 << 20
MAX_PIECES, MAX_UNFINISHED = 64, 8

_Id = Annotated[str, Field(max_length=128)]
_Letters = Annotated[list[tuple[_Id, int, Body]], Field(max_length=BATCH)]
_CONTENT = TypeAdapter(tuple[_Letters, dict[_Id, Annotated[str, Field(max_length=1000)]]], config={"defer_build": True})
_PIECE = re.compile(r"zoo-link ([0-9a-f]{16}) ([0-9]{1,2})/([0-9]{1,2}) ([A-Za-z0-9+/=]+)")


class Frame(NamedTuple):
    sender: str
    letters: list[Letter]
    verdicts: Verdicts
    signed: int  # Its date, by the sender's clock.


def sign_frame(key: Key, receiver: str, letters: list[Letter], verdicts: Verdicts, now: float) -> Event:
    return sign_event(key, FRAME_KIND, to_json([letters, verdicts]), [["p", receiver], ["v", FORMAT]], int(now))


def parse_frame(untrusted_event: object, receiver: str) -> Frame:
    """Verify and parse a frame. The caller must check that its sender is a peer."""
    event = verify_event(untrusted_event)
    if (event["kind"], tag(event, "v")) != (FRAME_KIND, FORMAT):
        raise ZooError(f"expected a link frame of format {FORMAT}; run the same version of the Zoo at both ends")
    if tag(event, "p") != receiver:
        raise Denied("the frame is for another Zoo; check the npub against `zoo peers id` here")
    try:
        letters, verdicts = _CONTENT.validate_python(parse_json(event["content"]))
    except ValidationError:
        raise ZooError("the frame's content is not [letters, verdicts]") from None
    return Frame(event["pubkey"], [Letter(*letter) for letter in letters], verdicts, event["created_at"])


def cut(frame: Event, size: int) -> list[str]:
    """Cut a frame into pieces of text of about `size` bytes, for transports whose messages are small."""
    text = base64.b64encode(zlib.compress(to_json(frame).encode())).decode()
    parts = [text[start : start + size] for start in range(0, len(text), size)]
    return [f"zoo-link {frame['sig'][:16]} {number}/{len(parts)} {part}" for number, part in enumerate(parts, 1)]


class Joiner:
    """Puts one sender's pieces together, in whatever order they come. A frame that stays unfinished is sent again."""

    def __init__(self) -> None:
        self._unfinished: dict[tuple[str, int], dict[int, str]] = {}

    def add(self, untrusted_piece: str) -> object:
        """Take a piece, and give the frame's event, unverified, once its last piece is in."""
        found = _PIECE.fullmatch(untrusted_piece)
        if not (found and 1 <= int(found[2]) <= int(found[3]) <= MAX_PIECES):
            raise ZooError("not a piece of a link frame")
        parts = self._unfinished.setdefault(name := (found[1], int(found[3])), {})
        parts[int(found[2])] = found[4]
        if len(parts) == name[1]:
            del self._unfinished[name]
            return parse_json(_inflate("".join(parts[number] for number in sorted(parts))))
        if len(self._unfinished) > MAX_UNFINISHED:
            del self._unfinished[next(iter(self._unfinished))]
        return None


def _inflate(text: str) -> bytes:
    try:
        return zlib.decompressobj().decompress(base64.b64decode(text), MAX_FRAME_BYTES)
    except (ValueError, zlib.error):
        raise ZooError("the pieces make no frame") from None
