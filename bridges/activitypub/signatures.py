"""Makes and checks HTTP signatures as the fediverse uses them: the cavage draft, with RSA and SHA-256."""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.utils import formatdate, mktime_tz, parsedate_tz

import httpx
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from zoolib.errors import Denied

SKEW_SECONDS = 3600
KEY_BITS = range(2048, 8193)
TARGET = "(request-target)"
_PARAMETER = re.compile(r'(?:^|,)\s*(\w{1,20})=(?:"([^"]*)"|(\d{1,20}))')


@dataclass(frozen=True)
class Request:
    method: str
    target: str  # The path and the query.
    headers: Mapping[str, str]  # By names in lower case.
    body: bytes = b""


@dataclass(frozen=True)
class Signer:
    key_id: str
    key: RSAPrivateKey

    def headers(self, method: str, url: httpx.URL, body: bytes, now: float) -> dict[str, str]:
        headers = {"host": url.netloc.decode(), "date": formatdate(now, usegmt=True)}
        headers |= {"digest": f"SHA-256={_digest(body)}"} if body else {}
        names = [TARGET, *headers]
        text = _text(names, headers | {TARGET: f"{method.lower()} {url.raw_path.decode()}"})
        value = b64encode(self.key.sign(text, PKCS1v15(), SHA256())).decode()
        signature = f'keyId="{self.key_id}",algorithm="rsa-sha256",headers="{" ".join(names)}",signature="{value}"'
        return {name.title(): value for name, value in (headers | {"signature": signature}).items()}


@dataclass(frozen=True)
class Claim:
    """A signature that covers all that it must. Only its key remains to be checked."""

    key_id: str
    text: bytes
    signature: bytes

    def is_by(self, untrusted_pem: str) -> bool:
        try:
            key = load_pem_public_key(untrusted_pem.encode())
            if not isinstance(key, RSAPublicKey) or key.key_size not in KEY_BITS:
                return False
            key.verify(self.signature, self.text, PKCS1v15(), SHA256())
        except (InvalidSignature, UnsupportedAlgorithm, ValueError):
            return False
        return True


def claim_of(untrusted: Request, host: str, now: float) -> Claim:
    """Check all of a request's signature but its key.

    `host` is our own, and stands in for the header, so what was signed for another server fails here.
    """
    given = {name: text or number for name, text, number in _PARAMETER.findall(untrusted.headers.get("signature", ""))}
    if not given.get("keyId") or not given.get("signature"):
        raise Denied("the request has no Signature header with a keyId and a signature")
    names = given.get("headers", "").lower().split()
    needed = [TARGET, "host", "date"]
    if untrusted.method == "POST":
        needed.append("digest")
    if missing := [name for name in needed if name not in names]:
        raise Denied(f"the signature must cover {', '.join(missing)}")
    if len(set(names)) < len(names):  # Each repeat would copy a header, which may be this long one.
        raise Denied("the signature names a header twice")
    if abs(_moment(untrusted.headers.get("date", "")) - now) > SKEW_SECONDS:
        raise Denied("the Date header is missing, or more than an hour from now")
    digests = (each.strip().partition("=") for each in untrusted.headers.get("digest", "").split(","))
    if "digest" in needed and _digest(untrusted.body) not in [v for name, _, v in digests if name.lower() == "sha-256"]:
        raise Denied("the Digest header is not the SHA-256 of the body")
    pseudo = {f"({name})": given[name] for name in ("created", "expires") if name in given}
    values = {**untrusted.headers, **pseudo, "host": host, TARGET: f"{untrusted.method.lower()} {untrusted.target}"}
    try:
        if int(given.get("expires", now)) < int(now):
            raise Denied("the signature has expired")
        return Claim(given["keyId"], _text(names, values), b64decode(given["signature"], validate=True))
    except (KeyError, ValueError):
        raise Denied("the signature is malformed, or covers a header that is missing") from None


def _moment(date: str) -> float:
    try:
        return float(mktime_tz(parts)) if (parts := parsedate_tz(date)) else 0
    except (ValueError, OverflowError):
        return 0


def _text(names: Sequence[str], values: Mapping[str, str]) -> bytes:
    return "\n".join(f"{name}: {values[name]}" for name in names).encode()


def _digest(body: bytes) -> str:
    return b64encode(hashlib.sha256(body).digest()).decode()
