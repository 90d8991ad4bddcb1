"""Encryption in the age format, with a passphrase or with keys."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import pyrage

from identities.age import parse_recipient
from prime.backup.item import Damaged
from zoolib.errors import UsageError, ZooError

MAGIC = b"age-encryption.org/v1\n"
MAX_PASSPHRASE_BYTES = 1 << 30  # pyrage streams with keys, but with a passphrase it works in memory.


def parse_identities(text: str) -> list[Any]:
    """Parse a file that age-keygen wrote, or an OpenSSH private key. No error repeats its content."""
    try:
        if "PRIVATE KEY-----" in text:
            return [pyrage.ssh.Identity.from_buffer(text.strip().encode() + b"\n")]
        lines = (line.strip() for line in text.splitlines())
        if found := [pyrage.x25519.Identity.from_str(line) for line in lines if line and not line.startswith("#")]:
            return found
    except pyrage.IdentityError:
        pass
    raise UsageError(
        "expected an identity file from age-keygen, or an Ed25519 or RSA private key of SSH that has no passphrase; "
        "`ssh-keygen -p -f COPY` takes the passphrase off a copy"
    )


def needs_passphrase(sealed: IO[bytes]) -> bool:
    head = sealed.read(64)
    sealed.seek(0)
    if not head.startswith(MAGIC):
        raise ZooError("this is no age file, or its start is damaged; name a file that `zoo backup` wrote")
    return head.removeprefix(MAGIC).startswith(b"-> scrypt ")


@dataclass(frozen=True)
class Opener:
    passphrase: str | None = field(default=None, repr=False)
    identities: Sequence[Any] = field(default=(), repr=False)

    def open(self, sealed: IO[bytes], plain: IO[bytes]) -> None:
        by_passphrase = needs_passphrase(sealed)
        if by_passphrase and self.passphrase is None:
            raise UsageError("this backup is locked with a passphrase; leave out --identity")
        if not by_passphrase and not self.identities:
            raise UsageError("this backup is locked with a key, not a passphrase; name the key with --identity FILE")
        try:
            if by_passphrase:
                plain.write(pyrage.passphrase.decrypt(sealed.read(2 * MAX_PASSPHRASE_BYTES), self.passphrase))
            else:
                pyrage.decrypt_io(sealed, plain, list(self.identities))
        except (pyrage.DecryptError, OSError) as error:
            raise _explained(error, by_passphrase) from None
        plain.seek(0)

    def open_bytes(self, sealed: bytes) -> bytes:
        self.open(io.BytesIO(sealed), plain := io.BytesIO())
        return plain.read()


Unlock = Callable[[bool], Opener]  # Asks the operator, once it is known whether a passphrase is needed.


@dataclass(frozen=True)
class Lock:
    """A passphrase or public keys: age does not mix the two."""

    passphrase: str | None = field(default=None, repr=False)
    recipients: tuple[str, ...] = ()

    def seal(self, plain: IO[bytes], sealed: IO[bytes]) -> Opener:
        """Encrypt a file, and give a way to read it back.

        With public keys that is one more key, which is never stored.
        """
        if self.passphrase is not None:
            data = plain.read(MAX_PASSPHRASE_BYTES + 1)
            if len(data) > MAX_PASSPHRASE_BYTES:
                raise ZooError("a backup of over 1 GiB cannot be locked with a passphrase; use --recipient")
            sealed.write(pyrage.passphrase.encrypt(data, self.passphrase))
            return Opener(self.passphrase)
        checker = pyrage.x25519.Identity.generate()
        try:
            pyrage.encrypt_io(plain, sealed, [*map(parse_recipient, self.recipients), checker.to_public()])
        except pyrage.EncryptError as error:
            raise ZooError(str(error)) from None
        return Opener(identities=[checker])


def _explained(error: Exception, by_passphrase: bool) -> Exception:
    text = str(error)
    if "Errno" in text:  # Our own file failed, not the archive.
        return ZooError(text)
    if by_passphrase and "Decryption failed" in text:
        return ZooError("the passphrase is wrong")
    if "No matching keys" in text:
        return ZooError("that identity does not open this backup; use the key of one of its recipients")
    return Damaged(text)
