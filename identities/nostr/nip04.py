"""NIP-04: AES-CBC with no MAC. Decrypt only the content of an event whose signature has been verified."""

import base64
import secrets

from identities.keys import Key
from identities.nostr.nip44 import shared_secret
from zoolib.errors import ZooError


def encrypt(key: Key, public: str, text: str) -> str:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.padding import PKCS7

    iv, padder = secrets.token_bytes(16), PKCS7(128).padder()
    aes = Cipher(algorithms.AES(shared_secret(key, public)), modes.CBC(iv)).encryptor()
    data = aes.update(padder.update(text.encode()) + padder.finalize()) + aes.finalize()
    return f"{base64.b64encode(data).decode()}?iv={base64.b64encode(iv).decode()}"


def decrypt(key: Key, public: str, untrusted_payload: str) -> str:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.padding import PKCS7

    try:
        data, iv = map(base64.b64decode, untrusted_payload.split("?iv="))
        aes = Cipher(algorithms.AES(shared_secret(key, public)), modes.CBC(iv)).decryptor()
        unpadder = PKCS7(128).unpadder()
        return (unpadder.update(aes.update(data) + aes.finalize()) + unpadder.finalize()).decode()
    except ValueError:
        raise ZooError("the NIP-04 payload is malformed, or is for another key") from None
