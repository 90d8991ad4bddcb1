"""BIP-340 keys and their NIP-19 names."""

import re
import secrets

import bech32
from coincurve import PrivateKey, PublicKeyXOnly

from zoolib.errors import ZooError

_HEX_KEY = re.compile(r"[0-9a-f]{64}")
_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


class Key:
    """A secret key. Its repr shows only the public half, and no error repeats the secret."""

    def __init__(self, secret: bytes) -> None:
        if len(secret) != 32 or not 0 < int.from_bytes(secret) < _CURVE_ORDER:
            raise ZooError("the number is outside the range of secp256k1 keys")
        self._key = PrivateKey(secret)
        self.public = self._key.public_key_xonly.format().hex()
        self.npub = encode_name("npub", bytes.fromhex(self.public))

    @classmethod
    def generate(cls) -> "Key":
        return cls(secrets.token_bytes(32))

    @classmethod
    def parse(cls, text: str) -> "Key":
        return cls(parse_name("nsec", text))

    @property
    def secret(self) -> bytes:
        return self._key.secret

    @property
    def nsec(self) -> str:
        return encode_name("nsec", self.secret)

    def sign(self, digest: bytes, randomness: bytes | None = None) -> bytes:
        return self._key.sign_schnorr(digest, randomness or secrets.token_bytes(32))

    def __repr__(self) -> str:
        return f"Key({self.npub})"


def verify(public: bytes, message: bytes, signature: bytes) -> bool:
    try:
        return len(public) == 32 and PublicKeyXOnly(public).verify(signature, message)
    except ValueError:
        return False


def encode_name(prefix: str, value: bytes) -> str:
    return bech32.bech32_encode(prefix, bech32.convertbits(value, 8, 5) or [])


def parse_name(prefix: str, untrusted: str) -> bytes:
    """Give the 32 bytes that `untrusted` spells as hex, or as a NIP-19 name with this prefix."""
    text = untrusted.strip().lower().removeprefix("nostr:")
    if _HEX_KEY.fullmatch(text):
        return bytes.fromhex(text)
    found, words = bech32.bech32_decode(text)
    if found is None or words is None:
        raise ZooError(f"expected 64 hex digits or an {prefix}1… name, but {_fault(prefix, text)}")
    value = bytes(bech32.convertbits(words, 5, 8, pad=False) or [])
    if found != prefix or len(value) != 32:
        raise ZooError(f"expected an {prefix}1… name of 32 bytes, but got an {found[:10]} of {len(value)}")
    return value


def _fault(prefix: str, text: str) -> str:
    """Say what is wrong with a key's text. It repeats no character, since the text may be a secret."""
    if (words := len(text.split())) > 1:
        return f"it has {words} words or lines; leave only the key"
    if odd := re.search("[^0-9a-z]", text):
        return f"character {odd.start() + 1} is no letter or digit; leave only the key"
    if text.startswith(prefix):
        return "its checksum is wrong"
    if odd := re.search("[^0-9a-f]", text):
        return f"character {odd.start() + 1} is no hex digit"
    return f"it has {len(text)} characters"
