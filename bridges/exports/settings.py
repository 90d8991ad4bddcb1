"""Declares `[ocapn]`: where exported grants are served."""

import ipaddress
from typing import Self
from urllib.parse import urlsplit

from pydantic import model_validator

from bridges.host.table import Table


class OcapnSettings(Table):
    websocket: str = ""  # The address to listen on. Empty for none.
    url: str = ""  # What sturdyrefs tell others to dial, if that is not the address itself.

    @property
    def address(self) -> tuple[str, int] | None:
        parts = urlsplit(f"//{self.websocket}")
        return (parts.hostname or "", parts.port or 0) if self.websocket else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.url:
            check_websocket_url(self.url)
        try:
            host, port = self.address or ("127.0.0.1", 1)
            is_loopback = ipaddress.ip_address(host).is_loopback
        except ValueError:
            is_loopback, port = False, 0
        if not port:
            raise ValueError('websocket is an IP address and a fixed port, such as "127.0.0.1:7070"')
        if not (is_loopback or self.url):
            raise ValueError('websocket is not on loopback, so set url to what others dial, such as "wss://host"')
        return self


def check_websocket_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("ws", "wss") or not parts.hostname or parts.port == 0 or not url.isprintable():
        raise ValueError("expected a WebSocket URL such as wss://host/path")
