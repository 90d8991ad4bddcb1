"""Calls the daemon on kapnet.sock. The protocol is the Zoo's own; see docs/protocols.md.

An outside daemon may be at the other end, so its answers are checked like any other input.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar, Unpack

from pydantic import BaseModel, RootModel, ValidationError

from bridges.kapnet import items
from bridges.kapnet.api import QueryTerms, Submitted, TiedKnot, Txxm
from bridges.kapnet.braid import Mark
from bridges.kapnet.protocol import (
    MAX_LINE,
    PROTOCOL,
    FollowAnswer,
    GossipAnswer,
    MineAnswer,
    StatusAnswer,
    SubmitAnswer,
)
from identities.keys import Key
from identities.nostr.events import Event, sign_event
from zoolib import unix
from zoolib.errors import ZooError, error_of
from zoolib.text import check_plain, one_line, parse_json, to_json

ANSWER_SECONDS = 60
FOLLOW_SECONDS = 45


A = TypeVar("A", bound=BaseModel)


def is_live(path: Path) -> bool:
    try:
        unix.connect(path, timeout=0).close()
    except BlockingIOError:  # Its backlog is full.
        return True
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        return False
    return True


class KapnetClient:
    """Makes each call on a connection of its own. `locate` gives the socket, and starts the daemon if need be."""

    def __init__(self, locate: Callable[[], Awaitable[Path]]) -> None:
        self._locate = locate

    async def status(self) -> StatusAnswer:
        return _read(StatusAnswer, await self._call("status"))

    async def submit(
        self, key: Key, type: str, data: object, now: float, parents: list[str] | None = None
    ) -> Submitted:
        """Sign a TXXM and add it. With no `parents` given, it joins the oldest tips."""
        if parents is None:
            parents = (await self.status()).tips[: items.MAX_PARENTS]
        event = items.sign_txxm(key, type, data, parents, now)
        taken = _read(SubmitAnswer, await self._call("submit", event=event))
        return {"id": taken.id, "state": taken.state, "parents": parents}

    async def query(self, **terms: Unpack[QueryTerms]) -> list[Txxm]:
        events = _read(RootModel[list[object]], await self._call("query", **terms)).root
        return [items.show_txxm(items.parse_item(event).event) for event in events]

    async def tie_knot(self, key: Key, bits: int) -> TiedKnot:
        """Add a knot, unless the best one covers every TXXM already, and give the best one."""
        if draft := await self._call("mine", author=key.public, bits=bits):
            mined = _read(MineAnswer, draft)
            knot = items.parse_item(sign_event(key, items.KNOT, "", mined.tags, mined.created_at))
            await self._call("submit", event=knot.event)
        if (best := (await self.status()).knot) is None:
            raise ZooError("the braid is empty, so there is nothing to knot; submit a TXXM first")
        return {**best.as_json(), "new": bool(draft)}

    async def follow(self, after: Mark, type: str) -> tuple[list[Event], Mark]:
        page = _read(FollowAnswer, await self._call("follow", after=after, type=type, wait=FOLLOW_SECONDS))
        return [items.parse_item(event).event for event in page.events], page.mark

    async def growth(self, after: Mark) -> Mark:
        """Give the log's head, once it differs from `after` or some time has passed."""
        return _read(FollowAnswer, await self._call("follow", after=after, type="", wait=FOLLOW_SECONDS)).mark

    async def gossip_for(self, peer: str) -> GossipAnswer:
        return _read(GossipAnswer, await self._call("gossip_for", peer=peer))

    async def gossip_from(self, peer: str, message: object) -> None:
        await self._call("gossip_from", peer=peer, message=message)

    async def _call(self, op: str, **arguments: object) -> object:
        path = await self._locate()
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                untrusted_line = await _exchange(path, to_json({"op": op} | arguments).encode() + b"\n")
        except (OSError, ValueError) as error:
            raise ZooError(f"the Kapnet daemon on {path} gives no answer: {str(error) or 'it is silent'}") from None
        match parse_json(untrusted_line) if untrusted_line.startswith(b"{") else None:
            case {"ok": True, "result": result}:
                return result
            case {"ok": False, "error": str(reason), **more}:
                raise error_of(more.get("kind"), one_line(reason, 400))
        raise ZooError(f"the daemon on {path} hung up, or does not speak {PROTOCOL}; see docs/protocols.md")


async def _exchange(path: Path, line: bytes) -> bytes:
    reader, writer = await asyncio.open_connection(sock=await _connect(path), limit=MAX_LINE)
    try:
        writer.write(line)
        return await reader.readline()
    finally:
        writer.close()


async def _connect(path: Path) -> socket.socket:
    while True:
        try:
            return unix.connect(path, timeout=0)
        except BlockingIOError:
            await asyncio.sleep(0.02)


def _read(shape: type[A], untrusted: object) -> A:
    try:
        answer = shape.model_validate(untrusted)
        check_plain(answer.model_dump(mode="json"))  # Text may have become a number, of any size.
    except (ValidationError, ZooError):
        raise ZooError(f"the Kapnet daemon's answer is not in {PROTOCOL}; see docs/protocols.md") from None
    return answer
