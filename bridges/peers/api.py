"""The control methods of this bridge, which the command line calls."""

from collections.abc import Mapping
from typing import Protocol

from bridges.host.control import ControlApi


class PeerApi(ControlApi, Protocol):
    async def peer_ping(self, peer: str) -> float:
        """Send a letter to a peer, and give the seconds until its verdict came."""

    async def link_frame(self, qube: str, frame: object) -> Mapping[str, object]:
        """Take a frame for `zoo link serve`, and give the frame that answers it.

        A peer must both call from its qube and sign with its key.
        """
