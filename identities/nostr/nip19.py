"""The NIP-19 names beyond a bare key's: `note` for an event, and `nprofile` for a key with hints."""

from collections.abc import Sequence

import bech32
from coincurve import PublicKeyXOnly

from identities.keys import encode_name, parse_name
from zoolib.errors import ZooError

_LONGEST = 5000
_HINTS = 3


def npub(public: str) -> str:
    return encode_name("npub", bytes.fromhex(public))


def note(id: str) -> str:
    return encode_name("note", bytes.fromhex(id))


def nprofile(public: str, relays: Sequence[str]) -> str:
    """Name a key together with its first relays, so that a client which shares none of them finds it."""
    hints = [url.encode() for url in relays if url.isascii() and len(url) < 256][:_HINTS]
    fields = b"\0\x20" + bytes.fromhex(public) + b"".join(bytes([1, len(hint)]) + hint for hint in hints)
    return encode_name("nprofile", fields)


def parse_public(untrusted: str) -> str:
    """Give a public key as hex, from hex, an npub or an nprofile, whose relay hints are ignored."""
    text = untrusted.strip().lower().removeprefix("nostr:")
    public = _key_in_profile(text) if text.startswith("nprofile1") else parse_name("npub", text)
    try:
        return PublicKeyXOnly(public).format().hex()
    except ValueError:
        raise ZooError("these 32 bytes are nobody's public key; copy it again") from None


def _key_in_profile(text: str) -> bytes:
    # `bech32_decode` stops at Bitcoin's 90 characters, which an nprofile exceeds.
    words = [bech32.CHARSET.find(letter) for letter in text[len("nprofile1") : _LONGEST]]
    if -1 in words or not bech32.bech32_verify_checksum("nprofile", words):
        raise ZooError("the nprofile's checksum is wrong; copy it again, or use the npub")
    fields = bytes(bech32.convertbits(words[:-6], 5, 8, pad=False) or [])
    while len(fields) >= 2:
        type, value, fields = fields[0], fields[2 : 2 + fields[1]], fields[2 + fields[1] :]
        if type == 0 and len(value) == 32:
            return value
    raise ZooError("the nprofile holds no key; use the npub")
