"""Checks the HTTP signature of a stranger's request."""

import re
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from bridges.activitypub.signatures import TARGET, digest_of, signed_text
from zoolib.errors import Denied

SKEW_SECONDS = 3600
KEY_BITS = range(2048, 8193)
_PARAMETER = re.compile(r'(?:^|,)\s*(\w{1,20})=(?:"([^"]*)"|(\d{1,20}))')


@dataclass(frozen=True)
class Request:
    method: str
    target: str  # The path and the query.
    headers: Mapping[str, str]  # By names in lower case.
    body: bytes = b""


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
    claimed = [value for name, _, value in digests if name.lower() == "sha-256"]
    if "digest" in needed and digest_of(untrusted.body) not in claimed:
        raise Denied("the Digest header is not the SHA-256 of the body")
    pseudo = {f"({name})": given[name] for name in ("created", "expires") if name in given}
    values = {**untrusted.headers, **pseudo, "host": host, TARGET: f"{untrusted.method.lower()} {untrusted.target}"}
    try:
        if int(given.get("expires", now)) < int(now):
            raise Denied("the signature has expired")
        return Claim(given["keyId"], signed_text(names, values), b64decode(given["signature"], validate=True))
    except (KeyError, ValueError):
        raise Denied("the signature is malformed, or covers a header that is missing") from None


def _moment(date: str) -> float:
    try:
        return float(mktime_tz(parts)) if (parts := parsedate_tz(date)) else 0
    except (ValueError, OverflowError):
        return 0
