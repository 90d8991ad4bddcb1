"""`[kapnet]`: which daemon keeps the braid, and how it is gossiped."""

from typing import Annotated

from pydantic import AfterValidator, Field

from bridges.host.table import Table
from bridges.kapnet.items import MAX_BITS, MIN_BITS
from bridges.nostr.settings import Relays


def _check_socket(path: str) -> str:
    if path and not (path.startswith(("/", "~/")) and path.isprintable()):
        raise ValueError("expected the full path of a Unix socket, such as ~/.kapnet/kapnet.sock")
    return path


class KapnetSettings(Table):
    socket: Annotated[str, AfterValidator(_check_socket)] = ""  # Of an outside daemon. The Zoo then starts none.
    relays: Relays = []  # Private ones. With none, gossip takes each peer's direct link.
    work_bits: int = Field(12, ge=MIN_BITS, le=MAX_BITS)
    gossip_seconds: float = Field(300, ge=1, le=86_400)
    diverged_seconds: float = Field(900, ge=1)
