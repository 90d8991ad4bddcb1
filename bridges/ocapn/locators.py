"""Says where a peer or an object is, as a record on the wire and as a URI. Parsing raises ValueError."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from bridges.ocapn.syrup import Record, Symbol, record

_URI = re.compile(r"ocapn://([^/?#\s]+)\.([^./?#\s]+)(?:/s/([A-Za-z0-9_-]+)=*|/)?(?:\?([^#\s]*))?")


@dataclass(frozen=True)
class Peer:
    """The address of a node. Two are equal if transport and designator are; hints only say how to get there."""

    transport: str
    designator: str
    hints: Mapping[str, str] | None = field(default=None, compare=False)

    @classmethod
    def from_record(cls, untrusted: object) -> "Peer":
        match untrusted:
            case Record(Symbol("ocapn-peer"), (Symbol(transport), str(designator), False)):
                return cls(transport, designator)
            case Record(Symbol("ocapn-peer"), (Symbol(transport), str(designator), dict(hints))):
                if all(isinstance(text, str) for text in (*hints, *hints.values())):
                    return cls(transport, designator, hints)
        raise ValueError('expected <ocapn-peer \'transport "designator" hints>')

    @classmethod
    def parse(cls, uri: str) -> "Peer":
        return _parse(uri)[0]

    def hint(self, name: str) -> str:
        if not self.hints or name not in self.hints:
            raise ValueError(f"the location has no hint {name!r}")
        return self.hints[name]

    def to_record(self) -> Record:
        hints = False if self.hints is None else dict(self.hints)
        return record("ocapn-peer", Symbol(self.transport), self.designator, hints)

    def uri(self, path: str = "") -> str:
        query = "&".join(f"{quote(k, safe='')}={quote(v, safe='')}" for k, v in (self.hints or {}).items())
        return f"ocapn://{quote(self.designator, safe='')}.{self.transport}{path}{'?' if query else ''}{query}"


@dataclass(frozen=True)
class Sturdyref:
    """A bearer secret: whoever reads its URI holds the object. Its repr leaves the secret out."""

    peer: Peer
    swiss: bytes = field(repr=False)

    @classmethod
    def from_record(cls, untrusted: object) -> "Sturdyref":
        match untrusted:
            case Record(Symbol("ocapn-sturdyref"), (peer, bytes(swiss))):
                return cls(Peer.from_record(peer), swiss)
        raise ValueError("expected <ocapn-sturdyref peer swiss-number>")

    @classmethod
    def parse(cls, uri: str) -> "Sturdyref":
        peer, swiss = _parse(uri)
        if swiss is None or len(swiss) % 4 == 1:
            raise ValueError("a sturdyref needs /s/ and a swiss number in base64url after its transport")
        return cls(peer, base64.urlsafe_b64decode(swiss + "=="))

    def to_record(self) -> Record:
        return record("ocapn-sturdyref", self.peer.to_record(), self.swiss)

    def uri(self) -> str:
        return self.peer.uri(f"/s/{spell(self.swiss)}")


def spell(swiss: bytes) -> str:
    """Write a swiss number as Goblins does in a URI."""
    return base64.urlsafe_b64encode(swiss).decode().rstrip("=")


def _parse(uri: str) -> tuple[Peer, str | None]:
    if not (found := _URI.fullmatch(uri.strip())):
        raise ValueError("expected a URI such as ocapn://DESIGNATOR.TRANSPORT/s/SWISS?hint=value")
    designator, transport, swiss, query = found.groups()
    pairs = (pair.partition("=") for pair in query.split("&")) if query else ()
    return Peer(transport, unquote(designator), {unquote(k): unquote(v) for k, _, v in pairs} or None), swiss
