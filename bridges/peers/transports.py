"""The three ways for a link's frames to reach a peer. Each may lose a frame; the link sends it again."""

from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from bridges.kapnet.capability import LINK_TYPE
from bridges.kapnet.client import KapnetClient
from bridges.nostr.pool import Pool
from bridges.peers.frames import PIECE_KIND, cut
from bridges.peers.qrexec import Qrexec
from identities.keys import Key
from identities.nostr import dm, nip44
from identities.nostr.events import Event
from zoolib.clock import Clock
from zoolib.errors import ZooError
from zoolib.text import parse_json

WRAP_BYTES, TXXM_BYTES = 24_000, 8000
WRAP_SECONDS = 86400


class Transport(Protocol):
    waits: tuple[float, ...]  # For a verdict, before each new try.

    async def send(self, frame: Event, topic: str) -> object:
        """Send a frame, which outdates the last of its topic. Gives the peer's answering frame, if one comes back."""

    async def close(self) -> None:
        """Release any connection. The next `send` opens another."""


class DmTransport(Transport):
    waits: tuple[float, ...] = (2, 3, 4, 6, 10, 15, 30, 60, 120, 300, 600)

    def __init__(self, key: Key, peer: str, clock: Clock, pool: Callable[[], Pool]) -> None:
        self._key, self._peer, self._clock, self._pool = key, peer, clock, pool

    async def send(self, frame: Event, topic: str) -> object:
        if not self._pool().connected:
            raise ZooError("no relay is connected; see `zoo nostr status`")
        now, pieces = self._clock.now(), cut(frame, WRAP_BYTES)
        wraps = [dm.seal(self._key, self._peer, PIECE_KIND, piece, now, lifetime=WRAP_SECONDS) for piece in pieces]
        self._pool().offer((self._peer, topic), wraps)
        return None

    async def close(self) -> None:
        pass


class QrexecTransport(Transport):
    waits: tuple[float, ...] = (0.5, 1, 2, 2, 5, 5, 10, 30, 60)

    def __init__(self, qube: str) -> None:
        self._call = Qrexec(qube)

    async def send(self, frame: Event, topic: str) -> object:
        return await self._call.exchange(frame)

    async def close(self) -> None:
        await self._call.close()


class TxxmTransport(Transport):
    waits: tuple[float, ...] = (60, 300, 1800, 6 * 3600)  # The braid loses nothing, and keeps every try for good.

    def __init__(self, key: Key, peer: str, clock: Clock, client: KapnetClient) -> None:
        self._key, self._peer, self._clock, self._client = key, peer, clock, client

    async def send(self, frame: Event, topic: str) -> object:
        for piece in cut(frame, TXXM_BYTES):
            sealed = nip44.encrypt(nip44.conversation_key(self._key, self._peer), piece)
            await self._client.submit(self._key, LINK_TYPE, {"to": self._peer, "sealed": sealed}, self._clock.now())
        return None

    async def close(self) -> None:
        pass


def piece_in(txxm: Event, key: Key) -> str | None:
    """Give the piece of a frame that a TXXM holds, or None unless it opens with this key."""
    with suppress(ZooError):
        match parse_json(txxm["content"]):
            case {"to": key.public, "sealed": str(sealed)}:
                return nip44.decrypt(nip44.conversation_key(key, txxm["pubkey"]), sealed)
    return None
