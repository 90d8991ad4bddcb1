"""The control methods of this bridge, which the command line calls."""

from collections.abc import Mapping
from typing import Any, Protocol

from bridges.host.control import ControlApi


class PeerApi(ControlApi, Protocol):
    async def peer_ping(self, peer: str) -> float:
        """The round trip, in seconds."""

    async def link_frame(self, qube: str, frame: Any) -> Mapping[str, object]:
        """For `zoo link serve`. A peer must both call from its qube and sign with its key."""
