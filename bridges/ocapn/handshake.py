"""Makes session keys, and the hello that names one. A hello authenticates nobody: any key can sign any location."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from bridges.ocapn.limits import ProtocolError
from bridges.ocapn.locators import Peer
from bridges.ocapn.syrup import Record, Symbol, encode, record

VERSION = "1.0"


@dataclass(frozen=True)
class PublicKey:
    raw: bytes

    @classmethod
    def from_wire(cls, untrusted: object) -> "PublicKey":
        match untrusted:
            case [_, [_, _, _, [_, bytes(raw)]]] if len(raw) == 32 and cls(raw).to_wire() == untrusted:
                return cls(raw)
        raise ValueError("expected an Ed25519 public key")

    def to_wire(self) -> list[object]:
        curve = [[Symbol("curve"), Symbol("Ed25519")], [Symbol("flags"), Symbol("eddsa")]]
        return [Symbol("public-key"), [Symbol("ecc"), *curve, [Symbol("q"), self.raw]]]

    @cached_property
    def id(self) -> bytes:
        return _hash(encode(self.to_wire()))

    def verifies(self, value: object, untrusted_signature: object) -> bool:
        """Check a signature. Goblins and Endo each sign a location with its hints in their own order."""
        for signed in {encode(value), encode(value, as_endo=True)}:
            with suppress(InvalidSignature, ValueError):
                Ed25519PublicKey.from_public_bytes(self.raw).verify(signature_bytes(untrusted_signature), signed)
                return True
        return False


class SigningKey:
    def __init__(self, seed: bytes | None = None) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed) if seed else Ed25519PrivateKey.generate()
        self.public = PublicKey(self._key.public_key().public_bytes_raw())

    def sign(self, value: object) -> list[object]:
        return _signature(self._key.sign(encode(value)))

    def envelope(self, value: Record) -> Record:
        return record("desc:sig-envelope", value, self.sign(value))


def signature_bytes(untrusted: object) -> bytes:
    match untrusted:
        case [_, [_, [_, bytes(r)], [_, bytes(s)]]] if len(s) == 32 and _signature(r + s) == untrusted:
            return r + s
    raise ValueError("expected an Ed25519 signature")


def hello(key: SigningKey, location: Peer) -> Record:
    here = location.to_record()
    return record("op:start-session", VERSION, key.public.to_wire(), here, key.sign(record("my-location", here)))


def read_hello(untrusted_fields: tuple[object, ...]) -> tuple[PublicKey, Peer]:
    if len(untrusted_fields) != 4 or untrusted_fields[0] != VERSION:
        raise ProtocolError(f"expected a hello of version {VERSION}")
    _, wire_key, location, signature = untrusted_fields
    try:
        key, peer = PublicKey.from_wire(wire_key), Peer.from_record(location)
    except ValueError as error:
        raise ProtocolError(f"a bad hello: {error}") from None
    if not key.verifies(record("my-location", location), signature):
        raise ProtocolError("the hello's signature is wrong")
    return key, peer


def session_id(ours: PublicKey, theirs: PublicKey) -> bytes:
    return _hash(b"prot0" + b"".join(sorted((ours.id, theirs.id))))


def _signature(raw: bytes) -> list[object]:
    return [Symbol("sig-val"), [Symbol("eddsa"), [Symbol("r"), raw[:32]], [Symbol("s"), raw[32:]]]]


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()
