"""NIP-44 version 2: ChaCha20 and HMAC-SHA256 under a key that two Nostr keys share."""

import base64
import hmac
import secrets

from coincurve import PublicKey

from identities.keys import Key
from zoolib.errors import ZooError

VERSION = 2
MAX_BYTES = 65535


def shared_secret(key: Key, public: str) -> bytes:
    """Give the bare x of the ECDH point. coincurve's own `ecdh` would hash it."""
    try:
        return PublicKey(b"\x02" + bytes.fromhex(public)).multiply(key.secret).format()[1:]
    except ValueError:
        raise ZooError("the public key is no point of secp256k1") from None


def conversation_key(key: Key, public: str) -> bytes:
    return hmac.digest(b"nip44-v2", shared_secret(key, public), "sha256")


def encrypt(conversation: bytes, text: str, nonce: bytes | None = None) -> str:
    plain, nonce = text.encode(), nonce or secrets.token_bytes(32)
    if not 0 < len(plain) <= MAX_BYTES:
        raise ZooError(f"NIP-44 encrypts from 1 to {MAX_BYTES:,} bytes, not {len(plain):,}")
    key, stream_nonce, mac_key = message_keys(conversation, nonce)
    body = nonce + _chacha(key, stream_nonce, len(plain).to_bytes(2) + plain.ljust(padded_length(len(plain)), b"\0"))
    return base64.b64encode(bytes([VERSION]) + body + hmac.digest(mac_key, body, "sha256")).decode()


def decrypt(conversation: bytes, untrusted_payload: str) -> str:
    try:
        data = base64.b64decode(untrusted_payload, validate=True) if len(untrusted_payload) <= 87472 else b""
    except ValueError:
        raise ZooError("the NIP-44 payload is not base64") from None
    if not 99 <= len(data) <= 65603 or data[0] != VERSION:
        raise ZooError("the NIP-44 payload has a wrong length or an unknown version")
    key, stream_nonce, mac_key = message_keys(conversation, data[1:33])
    if not hmac.compare_digest(hmac.digest(mac_key, data[1:-32], "sha256"), data[-32:]):
        raise ZooError("the NIP-44 payload was altered, or is for another key")
    padded = _chacha(key, stream_nonce, data[33:-32])
    size = int.from_bytes(padded[:2])
    if size == 0 or len(padded) != 2 + padded_length(size):
        raise ZooError("the NIP-44 padding is wrong")
    try:
        return padded[2 : 2 + size].decode()
    except UnicodeDecodeError:
        raise ZooError("the NIP-44 message is not UTF-8") from None


def message_keys(conversation: bytes, nonce: bytes) -> tuple[bytes, bytes, bytes]:
    """Derive ChaCha20's key and nonce, and the HMAC's key."""
    # `cryptography` is imported on use, so that a Zoo with no relay never loads it.
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

    keys = HKDFExpand(SHA256(), 76, nonce).derive(conversation)
    return keys[:32], keys[32:44], keys[44:]


def padded_length(size: int) -> int:
    step = max(32, (1 << (size - 1).bit_length()) // 8)
    return -(-size // step) * step


def _chacha(key: bytes, nonce: bytes, data: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

    return Cipher(algorithms.ChaCha20(key, bytes(4) + nonce), None).encryptor().update(data)
