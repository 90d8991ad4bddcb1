"""Declares `[[objects]]`: the operator's objects in other vats."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from bridges.exports.settings import check_websocket_url
from bridges.host.table import Table
from bridges.ocapn.locators import Peer, Sturdyref
from bus.signal import NAME

_HINTS = {"unix": ("path",), "websocket": ("url",), "tcp-testing-only": ("host", "port")}


class ForeignObject(Table):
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
        check_websocket_url(first)
    if peer.transport == "tcp-testing-only" and first not in ("127.0.0.1", "::1", "localhost"):
        raise ValueError("tcp-testing-only protects nothing, so its host must be 127.0.0.1; use websocket")
