"""The control methods of this bridge, which the command line calls."""

from typing import NotRequired, Protocol, TypedDict

from bridges.host.control import ControlApi


class Receipt(TypedDict):
    """Says that something is on the disk, and waits for a relay."""

    status: str
    id: NotRequired[str]  # Of the event. A DM has none until it is sealed.
    note: NotRequired[str]  # The same id by NIP-19, for a post.
    dm: NotRequired[str]  # A DM's fingerprint.


class ProfileApi(ControlApi, Protocol):
    async def nostr_profile(self, soul: str, fields: dict[str, str], replace: bool = False) -> Receipt:
        """Publish the profile of a soul, or of `prime`. Only `replace` changes one that is published."""


class NostrApi(ControlApi, Protocol):
    async def nostr_retry(self) -> int:
        """Offer refused events again, and count them."""
