"""`[ocapn]`, where exported grants are served, and `[[objects]]`, the operator's objects in other vats."""

import ipaddress
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from bridges.ocapn.locators import Peer, Sturdyref
from bus.signal import NAME
from prime.settings.base import Section

_HINTS = {"unix": ("path",), "websocket": ("url",), "tcp-testing-only": ("host", "port")}


class OcapnSettings(Section):
    table = "ocapn"

    websocket: str = ""  # The address to listen on. Empty for none.
    url: str = ""  # What sturdyrefs tell others to dial, if that is not the address itself.

    @property
    def address(self) -> tuple[str, int] | None:
        parts = urlsplit(f"//{self.websocket}")
        return (parts.hostname or "", parts.port or 0) if self.websocket else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.url:
            _check_websocket_url(self.url)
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


class ForeignObject(Section):
    table = "objects"
    many = True

    name: str
    about: str = Field("", max_length=1000)  # All that a model is told of its methods.
    socket: str = ""
    swiss: str = ""  # With `socket`: the swiss number, as text. By default it is the name.
    sturdyref: str = Field("", repr=False)
    framing: Literal["bare", "length"] = "bare"
    timeout_seconds: float = Field(30, gt=0, le=3600)

    def locator(self, home: Path) -> Sturdyref:
        if self.sturdyref:
            return Sturdyref.parse(self.sturdyref)
        path = home / Path(self.socket).expanduser()
        return Sturdyref(Peer("unix", self.name, {"path": str(path)}), (self.swiss or self.name).encode())

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not NAME.fullmatch(name):
            raise ValueError("a name is up to 32 of a-z, 0-9, - and _, starting with a letter")
        return name

    @field_validator("socket")
    @classmethod
    def _check_socket(cls, path: str) -> str:
        if not path.isprintable() or (path.startswith("~") and not path.startswith("~/")):
            raise ValueError('expected the path of a Unix socket, such as "~/vats/tally.sock"')
        return path

    @field_validator("sturdyref")
    @classmethod
    def _check_sturdyref(cls, uri: str) -> str:
        if uri:
            _check_peer(Sturdyref.parse(uri).peer)
        return uri

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        if bool(self.socket) == bool(self.sturdyref):
            raise ValueError(f"the object {self.name} needs either a socket or a sturdyref")
        if self.swiss and self.sturdyref:
            raise ValueError("a sturdyref has its own swiss number; leave out swiss")
        return self


def _check_peer(peer: Peer) -> None:
    if peer.transport not in _HINTS:
        raise ValueError(f"the Zoo cannot dial {peer.transport[:40]!r}; use one of {', '.join(_HINTS)}")
    first, *_ = map(peer.hint, _HINTS[peer.transport])
    if peer.transport == "websocket":
        _check_websocket_url(first)
    if peer.transport == "tcp-testing-only" and first not in ("127.0.0.1", "::1", "localhost"):
        raise ValueError("tcp-testing-only protects nothing, so its host must be 127.0.0.1; use websocket")


def _check_websocket_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("ws", "wss") or not parts.hostname or parts.port == 0 or not url.isprintable():
        raise ValueError("expected a WebSocket URL such as wss://host/path")
