"""The hello that opens a CapTP session. It names a key for this connection, and authenticates nobody."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from bridges.ocapn.syrup import Record, Symbol, encode, record

VERSION = "1.0"


def peer(transport: str, designator: str) -> Record:
    return record("ocapn-peer", Symbol(transport), designator, False)


def hello(location: Record) -> Record:
    key = Ed25519PrivateKey.generate()
    signature = key.sign(encode(record("my-location", location)))
    curve = [[Symbol("curve"), Symbol("Ed25519")], [Symbol("flags"), Symbol("eddsa")]]
    public = [Symbol("public-key"), [Symbol("ecc"), *curve, [Symbol("q"), key.public_key().public_bytes_raw()]]]
    signed = [Symbol("sig-val"), [Symbol("eddsa"), [Symbol("r"), signature[:32]], [Symbol("s"), signature[32:]]]]
    return record("op:start-session", VERSION, public, location, signed)


def is_valid_hello(fields: tuple[object, ...]) -> bool:
    match fields:
        case (version, [_, [_, _, _, [_, bytes(q)]]], location, [_, [_, [_, bytes(r)], [_, bytes(s)]]]):
            try:
                Ed25519PublicKey.from_public_bytes(q).verify(r + s, encode(record("my-location", location)))
            except (InvalidSignature, ValueError, TypeError):
                return False
            return version == VERSION
    return False
