"""The key of a git mirror. The mirror holds it as `key.age`, under the operator's lock; the home holds it
in the clear, so that hourly backups need no passphrase and never trust a key that the remote offers."""

import base64
import hmac
import io
import json
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import pyrage
from pydantic import TypeAdapter

from prime.backup.age import Lock, Opener, parse_identities
from prime.backup.git import MAX_BLOB_BYTES
from prime.backup.item import Damaged
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder, Missing

_FILE = "backup.key"


@dataclass(frozen=True)
class MirrorKey:
    secret: str = field(repr=False)
    locked: str  # `key.age`, in base64.
    recipients: list[str] = field(default_factory=list)

    @classmethod
    def stored(cls, private: Folder) -> "MirrorKey | None":
        try:
            key = TypeAdapter(cls).validate_json(private.read(_FILE, 1 << 20))
            if key.key_file and key._identity:
                return key
        except Missing:
            return None
        except (ValueError, UsageError):
            pass
        raise ZooError(f"{private.root / _FILE} is damaged; remove it, and the next backup makes another")

    @classmethod
    def under(cls, lock: Lock | None, private: Folder) -> "MirrorKey":
        """Give the stored key if this lock guards it, or else make and store a new one.

        A changed lock gets a new key, because the history still holds the old one under the old lock.
        """
        key = cls.stored(private)
        if key and (lock is None or key._is_under(lock)):
            return key
        if lock is None:
            raise UsageError("nothing locks this backup; set backup.recipients, or give --passphrase-stdin once")
        secret, locked = str(pyrage.x25519.Identity.generate()), io.BytesIO()
        lock.seal(io.BytesIO(f"{secret}\n".encode()), locked)
        key = cls(secret, base64.b64encode(locked.getvalue()).decode(), sorted(lock.recipients))
        private.write(_FILE, json.dumps(asdict(key)).encode())
        return key

    @classmethod
    def unlock(cls, key_file: bytes, opener: Opener) -> "MirrorKey":
        return cls(opener.open_bytes(key_file).decode(errors="replace").strip(), base64.b64encode(key_file).decode())

    @property
    def key_file(self) -> bytes:
        return base64.b64decode(self.locked)

    def name_of(self, piece: bytes) -> str:
        """Name a piece by its content.

        Equal pieces get equal names, and a name tells nothing to anyone without the key.
        """
        return hmac.new(self.secret.encode(), piece, "sha256").hexdigest()

    def seal(self, piece: bytes) -> bytes:
        return bytes(pyrage.encrypt(zlib.compress(piece, 3, wbits=31), [self._identity.to_public()]))

    def open(self, sealed: bytes) -> bytes:
        try:
            return zlib.decompressobj(31).decompress(pyrage.decrypt(sealed, [self._identity]), MAX_BLOB_BYTES)
        except (pyrage.DecryptError, zlib.error, OSError) as error:
            raise Damaged(error) from None

    @cached_property
    def _identity(self) -> Any:
        return parse_identities(self.secret)[0]

    def _is_under(self, lock: Lock) -> bool:
        if lock.passphrase is None:
            return self.recipients == sorted(lock.recipients)
        with suppress(ZooError):
            return bool(Opener(lock.passphrase).open_bytes(self.key_file))
        return False
