"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi


class ProfileApi(ControlApi, Protocol):
    async def nostr_profile(self, soul: str, fields: dict[str, str], replace: bool = False) -> dict[str, str]: ...


class NostrApi(ControlApi, Protocol):
    async def nostr_retry(self) -> int: ...
