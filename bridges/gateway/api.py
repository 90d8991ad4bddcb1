"""The control methods of this bridge, which the command line calls."""

from typing import Literal, Protocol, TypedDict

from bridges.host.control import ControlApi

AdapterState = Literal["connecting", "online", "down", "paused"]


class PairedSender(TypedDict):
    sender: str
    name: str
    since: float


class Presence(TypedDict):
    platform: str
    state: AdapterState
    paired: int


class GatewayStatus(Presence):
    soul: str
    fault: str
    senders: list[PairedSender]


class GatewayApi(ControlApi, Protocol):
    async def gateways(self) -> list[GatewayStatus]:
        """Describe each platform, and who is paired on it."""

    async def gateway_code(self, platform: str) -> str:
        """Make a pairing code. It is good for one sender, for ten minutes, and until the next one is made."""

    async def gateway_unpair(self, platform: str, sender: str | None = None) -> None:
        """End the pairing of one sender, or with no sender, of everyone."""
