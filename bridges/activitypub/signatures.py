"""Makes HTTP signatures as the fediverse uses them: the cavage draft, with RSA and SHA-256."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.utils import formatdate

import httpx
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.hashes import SHA256

TARGET = "(request-target)"


@dataclass(frozen=True)
class Signer:
    key_id: str
    key: RSAPrivateKey

    def headers(self, method: str, url: httpx.URL, body: bytes, now: float) -> dict[str, str]:
        headers = {"host": url.netloc.decode(), "date": formatdate(now, usegmt=True)}
        headers |= {"digest": f"SHA-256={digest_of(body)}"} if body else {}
        names = [TARGET, *headers]
        text = signed_text(names, headers | {TARGET: f"{method.lower()} {url.raw_path.decode()}"})
        value = b64encode(self.key.sign(text, PKCS1v15(), SHA256())).decode()
        signature = f'keyId="{self.key_id}",algorithm="rsa-sha256",headers="{" ".join(names)}",signature="{value}"'
        return {name.title(): value for name, value in (headers | {"signature": signature}).items()}


def signed_text(names: Sequence[str], values: Mapping[str, str]) -> bytes:
    return "\n".join(f"{name}: {values[name]}" for name in names).encode()


def digest_of(body: bytes) -> str:
    return b64encode(hashlib.sha256(body).digest()).decode()
