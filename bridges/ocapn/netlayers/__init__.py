"""A netlayer makes connections, and a connection carries whole messages in order. CapTP needs no more."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import ClassVar, Protocol, runtime_checkable

from bridges.ocapn.limits import Limits
from bridges.ocapn.locators import Peer

HUNG_UP = "the peer hung up"
NOT_READING = "the peer does not read what it is sent"
LINGER_SECONDS = 1


class Connection(Protocol):
    async def receive(self) -> bytes:
        """Return the next message.

        Raises OSError once the connection is gone, and ProtocolError if the peer passes a limit.
        """

    def send(self, message: bytes) -> None:
        """Queue a message, without blocking or raising. A peer that leaves too much unread is cut off."""

    def close(self) -> None:
        """Close the connection, after what was sent has left. It is harmless to repeat."""


Attend = Callable[[Connection], Awaitable[object]]


@runtime_checkable
class Rationed(Protocol):
    """A connection that anyone could have made. It reads only `Limits.stranger_bytes`, until this is called."""

    def lift_ration(self) -> None: ...


class Netlayer(Protocol):
    location: Peer  # Ours. Its hints are final once `listening` has been entered.

    # Whether a peer that dials us is believed about who it is. If not, its session never stands in for one that
    # we would dial, where an impostor could collect the swiss numbers that are meant for the real peer.
    trusts_claims: ClassVar[bool]

    def listening(self, attend: Attend, limits: Limits) -> AbstractAsyncContextManager[object]:
        """Runs `attend` for each connection that comes in. A netlayer with no address of its own only dials."""

    async def dial(self, peer: Peer, limits: Limits) -> Connection:
        """Connect to a peer. Raises OSError, or ValueError for hints that lead nowhere."""
