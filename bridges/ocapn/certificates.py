"""Reads and writes the two signed certificates of a handoff. Reading one checks only its shape."""

from dataclasses import dataclass
from typing import Any

from bridges.ocapn.handshake import PublicKey, signature_bytes
from bridges.ocapn.limits import ProtocolError
from bridges.ocapn.locators import Peer
from bridges.ocapn.syrup import Record, Symbol
from bridges.ocapn.tables import position

MAX_GIFT_ID = 256


@dataclass(frozen=True, eq=False)
class Certificate:
    envelope: Record

    def is_signed_by(self, key: PublicKey | None) -> bool:
        return key is not None and key.verifies(*self.envelope.fields)

    def to_record(self) -> Record:
        return self.envelope


@dataclass(frozen=True, eq=False)
class Give(Certificate):
    """The gifter's word to the exporter that the holder of a key may have a gift."""

    receiver_key: PublicKey
    exporter: Peer
    session: bytes
    gifter: bytes
    gift_id: object


@dataclass(frozen=True, eq=False)
class Receive(Certificate):
    """The receiver's word to the exporter that it holds that key, and wants the gift in this session."""

    session: bytes
    receiver: bytes
    count: int
    give: Give


def is_gift_id(untrusted: Any) -> bool:
    if type(untrusted) is int:
        return 0 <= untrusted < 2**53
    return isinstance(untrusted, (bytes, str)) and len(untrusted) <= MAX_GIFT_ID


def read_envelope(untrusted: object) -> Give | Receive:
    """Read a signed certificate. Its shape must be exact, so one that is passed on cannot smuggle a descriptor."""
    try:
        match untrusted:
            case Record(Symbol("desc:sig-envelope"), (Record(Symbol(kind), fields), signature)):
                signature_bytes(signature)
                return _read(untrusted, kind, fields)
        raise ValueError("expected a certificate and its signature")
    except ValueError as error:
        raise ProtocolError(f"a bad handoff: {error}") from None


def _read(envelope: Record, kind: str, fields: tuple[Any, ...]) -> Give | Receive:
    match kind, fields:
        case "desc:handoff-give", (key, exporter, bytes(session), bytes(gifter), gift_id) if is_gift_id(gift_id):
            return Give(envelope, PublicKey.from_wire(key), Peer.from_record(exporter), session, gifter, gift_id)
        case "desc:handoff-receive", (bytes(session), bytes(receiver), count, inner):
            if isinstance(give := read_envelope(inner), Give):
                return Receive(envelope, session, receiver, position(count), give)
    raise ValueError("expected a handoff-give or a handoff-receive")
