"""Takes a host's secrets out of the bytes that it sends back, however they are split into blocks."""

import json
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterable
from urllib.parse import quote

from identities.secrets import MASK

SHORTEST = 6  # Anything shorter would mangle ordinary data.


class Echoes:
    """Masks one stream. With `keep_length` the mask is as long as what it hides, so lengths and offsets stay true."""

    def __init__(self, secrets: Iterable[str], *, keep_length: bool = False) -> None:
        self._forms = {form.lower() for secret in secrets if len(secret) >= SHORTEST for form in _forms(secret)}
        self._keep_length = keep_length
        self._held = b""  # What could be the start of a secret.
        self._covered = 0  # How much of that is also the end of one.

    def __bool__(self) -> bool:
        return bool(self._forms)

    def whole(self, data: bytes) -> bytes:
        return self.feed(data) + self.flush()

    def feed(self, block: bytes) -> bytes:
        if not self._forms:
            return block
        data = self._held + block
        lower = data.lower()
        return self._release(data, lower, min(_unsure_from(lower, form) for form in self._forms))

    def flush(self) -> bytes:
        return self._release(self._held, self._held.lower(), len(self._held))

    def _release(self, data: bytes, lower: bytes, cut: int) -> bytes:
        spans, is_inside = self._spans(lower), bool(self._covered)
        self._held = data[cut:]
        self._covered = max([0, self._covered - cut, *(end - cut for start, end in spans if start < cut)])
        pieces, at = [], 0
        for start, end in spans:
            if start < cut:
                size, mask = min(end, cut) - start, b"" if is_inside and not start else MASK.encode()
                pieces += [data[at:start], mask.ljust(size, b"*")[:size] if self._keep_length else mask]
                at = start + size
        return b"".join([*pieces, data[at:cut]])

    def _spans(self, lower: bytes) -> list[tuple[int, int]]:
        """Find where the secrets lie. Those that overlap make one span."""
        found = [(0, self._covered)] if self._covered else []
        for form in self._forms:
            at = lower.find(form)
            while at >= 0:
                found.append((at, at + len(form)))
                at = lower.find(form, at + len(form))
        spans: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if spans and start < spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        return spans


def _unsure_from(lower: bytes, form: bytes) -> int:
    at = lower.find(form[0], max(0, len(lower) - len(form) + 1))
    while at >= 0 and not form.startswith(lower[at:]):
        at = lower.find(form[0], at + 1)
    return len(lower) if at < 0 else at


def _forms(secret: str) -> set[bytes]:
    """Spell a secret as it is, for a URL, in JSON, in UTF-16, and in base64 at each of its three offsets."""
    plain, in_json = secret.encode(), json.dumps(secret)[1:-1]
    texts = (secret, quote(secret), quote(secret, safe=""), in_json, in_json.replace("/", "\\/"))
    forms = {text.encode() for text in texts} | {secret.encode("utf-16-le")[:-1]}
    for encode in (b64encode, urlsafe_b64encode):
        forms |= {encode(bytes(n) + plain)[-(-n * 4 // 3) : (n + len(plain)) * 4 // 3] for n in range(3)}
    return forms
