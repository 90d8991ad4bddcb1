"""The only code that knows what is said on kapnet.sock. The protocol is the Zoo's own; see docs/protocols.md.

An outside daemon may be at the other end, so its answers are checked like any other input.
"""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, RootModel, ValidationError

from bridges.kapnet import items
from bridges.kapnet.braid import Mark
from identities.keys import Key
from identities.nostr.events import Event, sign_event
from zoolib import unix
from zoolib.errors import ZooError, error_of
from zoolib.text import check_plain, one_line, parse_json, to_json

PROTOCOL = "zoo-kapnet/1"
MAX_LINE = 1 << 20
ANSWER_SECONDS = 60
FOLLOW_SECONDS = 45


class _Answer(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Best(_Answer):
    id: str
    work: int
    txxms: int
    height: int


class Status(_Answer):
    txxms: int
    orphans: int
    tips: list[str]
    knot: Best | None
    digest: str


class Standing(_Answer):
    message: dict[str, Any]
    agrees: bool
    doubted: bool  # The braids agree, but the peer has not heard so.
    progress: list[Any]  # It changes whenever either side has read further.


class _Taken(_Answer):
    id: str
    state: str


class _Draft(_Answer):
    tags: list[list[str]]
    created_at: int


class _Page(_Answer):
    events: list[Any]
    mark: Mark


A = TypeVar("A", bound=BaseModel)


def is_live(socket: Path) -> bool:
    try:
        unix.connect(socket, timeout=0).close()
    except BlockingIOError:  # Its backlog is full.
        return True
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        return False
    return True


class Adapter:
    """`locate` gives the socket's path, and starts the daemon if need be."""

    def __init__(self, locate: Callable[[], Awaitable[Path]]) -> None:
        self._locate = locate

    async def status(self) -> Status:
        return _read(Status, await self._call("status"))

    async def submit(self, key: Key, type: str, data: object, now: float, parents: list[str] | None = None) -> Any:
        """With no `parents` given, the TXXM joins the oldest tips."""
        if parents is None:
            parents = (await self.status()).tips[: items.MAX_PARENTS]
        event = items.sign_txxm(key, type, data, parents, now)
        return _read(_Taken, await self._call("submit", event=event)).model_dump() | {"parents": parents}

    async def query(self, **terms: object) -> list[dict[str, Any]]:
        events = _read(RootModel[list[Any]], await self._call("query", **terms)).root
        return [items.show_txxm(items.parse_item(event).event) for event in events]

    async def tie_knot(self, key: Key, bits: int) -> dict[str, Any]:
        """The best knot, after adding one unless it covers every TXXM already."""
        if draft := await self._call("mine", author=key.public, bits=bits):
            mined = _read(_Draft, draft)
            knot = items.parse_item(sign_event(key, items.KNOT, "", mined.tags, mined.created_at))
            await self._call("submit", event=knot.event)
        if (best := (await self.status()).knot) is None:
            raise ZooError("the braid is empty, so there is nothing to knot; submit a TXXM first")
        return best.model_dump() | {"new": bool(draft)}

    async def follow(self, after: Mark, type: str) -> tuple[list[Event], Mark]:
        page = _read(_Page, await self._call("follow", after=after, type=type, wait=FOLLOW_SECONDS))
        return [items.parse_item(event).event for event in page.events], page.mark

    async def growth(self, after: Mark) -> Mark:
        """The log's head, once it differs from `after` or some time has passed."""
        return _read(_Page, await self._call("follow", after=after, type="", wait=FOLLOW_SECONDS)).mark

    async def gossip_for(self, peer: str) -> Standing:
        return _read(Standing, await self._call("gossip_for", peer=peer))

    async def gossip_from(self, peer: str, message: object) -> None:
        await self._call("gossip_from", peer=peer, message=message)

    async def _call(self, op: str, **arguments: object) -> Any:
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


async def _connect(path: Path) -> Any:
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
