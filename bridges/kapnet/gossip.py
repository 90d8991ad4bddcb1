"""GossipState as an exchange of state. Each message says all that is needed now, so any may be lost, repeated or late.

Each side reads the other's log from a cursor. A message gives the sender's head, its cursor in the receiver's log,
and the next page of its own log past the cursor that it last heard.
"""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bridges.host.messages import Json
from bridges.kapnet.braid import Braid, Mark
from bridges.kapnet.items import parse_item
from bridges.kapnet.protocol import GossipAnswer
from identities.nostr.events import Event
from zoolib.database import Database, Schema
from zoolib.errors import ZooError
from zoolib.text import to_json
from zoolib.validation import first_fault

PAGE_BYTES = 36 * 1024
SCHEMA = Schema("gossip", ["CREATE TABLE neighbours (peer TEXT PRIMARY KEY, state TEXT NOT NULL)"])

_Mark = tuple[Annotated[int, Field(ge=0, lt=2**53)], Annotated[str, Field(pattern="^[0-9a-f]{1,64}$")]]


class _Message(BaseModel):
    model_config = ConfigDict(defer_build=True)

    head: _Mark
    agrees: bool  # Whether the sender believes that the two braids are the same.
    cursor: _Mark
    heard: _Mark | None  # The receiver's cursor, as the sender knows it. `items` go on from there.
    until: _Mark | None
    items: list[Json] = Field(max_length=1000)


class _Neighbour(BaseModel):
    model_config = ConfigDict(defer_build=True)

    our_cursor: Mark = Mark()
    their_cursor: Mark | None = None
    their_head: Mark | None = None
    they_agree: bool = True


class GossipState:
    """Composes and absorbs gossip inside kapnetd, and stores how far each peer has come."""

    def __init__(self, db: Database, braid: Braid) -> None:
        self._db, self._braid = db, braid
        db.migrate(SCHEMA)

    def compose(self, peer: str) -> GossipAnswer:
        """Give the message to send to a peer, and say where things stand."""
        known, head = self._load(peer), self._braid.head
        agrees = head.digest == (known.their_head or Mark()).digest
        items, until = list[Event](), None
        if known.their_cursor and not agrees:
            start = known.their_cursor.seq if self._braid.has_passed(known.their_cursor) else 0
            items, until = self._braid.after(start, PAGE_BYTES)
        message = _Message(
            head=head,
            agrees=agrees,
            cursor=known.our_cursor,
            heard=known.their_cursor,
            until=until,
            items=[dict(item) for item in items],
        )
        return GossipAnswer(
            message=message.model_dump(),
            agrees=agrees,
            doubted=agrees and not known.they_agree,
            progress=[known.our_cursor, known.their_cursor],
        )

    def absorb(self, peer: str, untrusted_message: object) -> None:
        try:
            message = _Message.model_validate(untrusted_message)
        except ValidationError as error:
            raise ZooError(f"the gossip is malformed at {first_fault(error)}") from None
        known = self._load(peer)
        with self._db.transaction():
            if message.until and message.heard == known.our_cursor:
                for event in message.items:
                    self._braid.add(parse_item(event))
                known.our_cursor = Mark(*message.until)
            known.their_cursor, known.their_head = Mark(*message.cursor), Mark(*message.head)
            known.they_agree = message.agrees
            if known.their_head.digest == self._braid.head.digest:  # Nothing to read, wherever it came from.
                known.our_cursor = known.their_head
            self._db.run("REPLACE INTO neighbours VALUES (?, ?)", peer, to_json(known.model_dump()))

    def _load(self, peer: str) -> _Neighbour:
        state = self._db.value("SELECT state FROM neighbours WHERE peer = ?", peer)
        return _Neighbour.model_validate_json(state) if state else _Neighbour()
