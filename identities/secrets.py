"""Named secrets, encrypted at rest, and the mask that keeps them out of text."""

import fcntl
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from zoolib.errors import ZooError
from zoolib.folder import Folder, Missing

MASK = "[secret]"
MAX_STORE_BYTES = 16 << 20
_STORE, _STORE_KEY, _FORMAT = "secrets.enc", "secrets.key", b"zoo-secrets-1\n"
_MADE = f"{_STORE}.made"  # An empty file, by which a lost store differs from one that never was.
_SHORTEST_MASKED = 6  # Anything shorter would mangle ordinary words.
_ORDINARY = re.compile(r"[A-Z]?[a-z]{1,14}|[A-Z]{1,15}|[0-9]{1,8}")
_NSEC = r"nsec1[02-9ac-hj-np-z]{58}"
_PARTIAL_NSEC = re.compile(r"(n|ns|nse|nsec|nsec1[02-9ac-hj-np-z]{0,57})\Z")
_LONGEST_HELD = 4096
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=repr)


class SecretStore:
    """Keeps secrets in one encrypted file. Its key lies with the Nostr keys, which on Qubes is another disk."""

    def __init__(self, private: Path, key_folder: Path) -> None:
        self._private = Folder(private, 0o600)
        self._keys = Folder(key_folder, 0o600)

    def read(self) -> dict[str, str]:
        try:
            sealed = self._private.read(_STORE, MAX_STORE_BYTES).removeprefix(_FORMAT)
        except Missing:
            if self._private.exists(_MADE):
                raise ZooError(
                    f"{self._private.root / _STORE} is missing. Put it back, or run `zoo restore BACKUP --missing`. "
                    "`zoo init --accept-loss` goes on without it."
                ) from None
            return {}
        try:
            found: dict[str, str] = json.loads(self._cipher().decrypt(sealed[:12], sealed[12:], _FORMAT))
        except (InvalidTag, ValueError, Missing):
            raise ZooError(
                f"{self._private.root / _STORE} does not open with {self._keys.root / _STORE_KEY}. "
                "Restore both from a backup, or move the first away, run `zoo init --accept-loss`, "
                "and enter the secrets again."
            ) from None
        return found

    def put(self, name: str, value: str | None) -> None:
        """Store a secret, or with None forget it."""
        self.replace(lambda other: other == name, {} if value is None else {name: value})

    def replace(self, is_stale: Callable[[str], bool], entries: Mapping[str, str]) -> None:
        """Forget some names and store others, in one step."""
        self.update(lambda stored: {name: stored[name] for name in stored if not is_stale(name)} | dict(entries))

    def update(self, change: Callable[[dict[str, str]], dict[str, str]]) -> None:
        """Store what `change` makes of the secrets. No other process writes in between."""
        with self._private.directory() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            kept = change(self.read())
            if not self._keys.exists(_STORE_KEY):
                self._keys.write(_STORE_KEY, ChaCha20Poly1305.generate_key().hex().encode() + b"\n")
            nonce = os.urandom(12)
            sealed = self._cipher().encrypt(nonce, json.dumps(kept).encode(), _FORMAT)
            if len(stored := _FORMAT + nonce + sealed) > MAX_STORE_BYTES:
                raise ZooError(f"all secrets together may have {MAX_STORE_BYTES >> 20} MiB; see `zoo secrets remove`")
            self._private.write(_STORE, stored)
            self._private.write(_MADE, b"", sync=False)

    def _cipher(self) -> ChaCha20Poly1305:
        return ChaCha20Poly1305(bytes.fromhex(self._keys.read_text(_STORE_KEY, 256)))


class Mask:
    """Replaces every known secret, and anything shaped like an nsec, in text."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._in_json = {"nsec1"}  # How each of them looks in the folded JSON of a value that holds it.

    def learn(self, secrets: Iterable[str]) -> None:
        new = {s.lower() for secret in secrets if len(secret) >= _SHORTEST_MASKED for s in _spellings(secret)}
        self._in_json = self._in_json | {_folded_json(secret)[1:-1] for secret in new}
        self._known = self._known | new  # A thread may be reading the old set.

    def forget(self, secrets: Iterable[str]) -> None:
        """Stop masking tokens that are spent, since each secret makes every search longer."""
        old = {spelling.lower() for secret in secrets for spelling in _spellings(secret)}
        self._known = self._known - old
        self._in_json = self._in_json - {_folded_json(secret)[1:-1] for secret in old}

    def __call__(self, text: str) -> str:
        if len(text) < _SHORTEST_MASKED:
            return text
        lower = text.lower()  # Plain searches are far quicker than a pattern, and most text is clean.
        found = sorted(filter(lower.__contains__, self._known), key=len, reverse=True)
        if found or "nsec1" in lower:
            return re.sub("|".join([_NSEC, *map(re.escape, found)]), MASK, text, flags=re.IGNORECASE)
        return text

    def within(self, value: Any) -> Any:
        """Mask every string in a JSON value. A clean one, which one search of the whole shows, is not copied."""
        if isinstance(value, dict | list):
            whole = _folded_json(value)
            if not any(map(whole.__contains__, self._in_json)):
                return value
        return self._each(value)

    def _each(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self(key): self._each(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._each(item) for item in value]
        return self(value) if isinstance(value, str) else value

    def stream(self) -> "MaskedStream":
        return MaskedStream(self)

    def unsure_tail(self, text: str) -> int:
        """Count the characters at the end of `text` that could be the start of a secret."""
        tail = text[-_LONGEST_HELD:].lower()
        starts = [found.start() for found in _PARTIAL_NSEC.finditer(tail)]
        for secret in self._known:
            at = tail.find(secret[0], max(0, len(tail) - len(secret)))
            while at >= 0 and not secret.startswith(tail[at:]):
                at = tail.find(secret[0], at + 1)
            if at >= 0:
                starts.append(at)
        return len(tail) - min(starts, default=len(tail))


def garbles_text(secret: str) -> bool:
    """Whether a secret is a plain word or number, so that masking it would also change text that never meant it."""
    return len(secret) >= _SHORTEST_MASKED and bool(_ORDINARY.fullmatch(secret))


def _folded_json(value: object) -> str:
    return _ENCODER.encode(value).casefold()


def _spellings(secret: str) -> set[str]:
    """Give a secret as it is, and as a server would echo it in a URL or in JSON."""
    in_json = json.dumps(secret)[1:-1]
    return {secret, quote(secret), quote(secret, safe=""), in_json, in_json.replace("/", "\\/")}


class MaskedStream:
    """Masks text that comes in pieces, holding back what could be the first half of a secret."""

    def __init__(self, mask: Mask) -> None:
        self._mask, self._held = mask, ""

    def feed(self, text: str) -> str:
        masked = self._mask(self._held + text)
        safe = len(masked) - self._mask.unsure_tail(masked)
        self._held = masked[safe:]
        return masked[:safe]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held
