"""Keeps key files in the Kapnet layout. What lies there is adopted; what is damaged is reported and left alone."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from identities.keys import Key, parse_name
from zoolib.errors import ZooError
from zoolib.folder import Folder, Missing

T = TypeVar("T")
OPERATIONAL = "hermqube"
_FOLDER_NAMES = {"herald": "ambassador"}
_MADE_HERE = "made-here.txt"
_IN_USE = ".in-use"  # An empty file for each identity that has had a key.
_SECRET_FILES = ("sk.hex", "nsec")
_SPELLINGS: dict[str, Callable[[Key], str]] = {
    "sk.hex": lambda key: key.secret.hex(),
    "nsec": lambda key: key.nsec,
    "pk.hex": lambda key: key.public,
    "npub": lambda key: key.npub,
}


@dataclass(frozen=True)
class Retired:
    """A key that an identity had before. What it signed until then is still that identity's."""

    identity: str
    public: str
    until: int


class KeyStore:
    def __init__(self, root: Path) -> None:
        self._folder = Folder(root, 0o600)

    def load(self, identity: str) -> Key | None:
        """Give the identity's key, or None if it has no file at all."""
        present = [path for path in _files(identity) if self._folder.exists(path)]
        if not present:
            return None
        secret_files = [path for path in present if _is_secret(path)]
        if not secret_files:
            raise self._damaged(identity, present[0], "there is no sk.hex or nsec beside it")
        key = self._checked(identity, secret_files[0], Key.parse)
        for path in present:
            if path != secret_files[0] and not self._checked(identity, path, partial(_is_of, key, path)):
                raise self._damaged(identity, path, f"it does not match {os.path.basename(secret_files[0])}")
        return key

    def ensure(self, identity: str) -> Key:
        """Load or make the key, add the spellings that are missing, and close the files to others."""
        key = self.load(identity) or self._finish_replacing(identity)
        if not key:
            self.require_new(identity)
            key = self.generate()
        for path, spell in _files(identity).items():
            if not self._folder.exists(path):
                self._folder.write(path, f"{spell(key)}\n".encode())
            with self._folder.open(path) as file:
                if os.fstat(file.fileno()).st_mode & 0o777 != 0o600:
                    os.fchmod(file.fileno(), 0o600)
        if not self._folder.exists(f"{_IN_USE}/{identity}"):
            with suppress(ZooError):  # The key is good even on a disk that cannot be written.
                self._folder.write(f"{_IN_USE}/{identity}", b"", sync=False)
        return key

    def version(self, identity: str) -> object:
        """Give a value that changes whenever one of the identity's files does."""
        found = []
        for path in (*_files(identity), f"{_IN_USE}/{identity}"):
            with suppress(OSError):
                file = os.lstat(f"{self._folder.root}/{path}")
                found.append((path, file.st_ino, file.st_size, file.st_mode, file.st_ctime_ns))
        return found

    def require_new(self, identity: str) -> None:
        """Raise if an identity with no key has had one. A new key would be a new npub, which nobody follows."""
        if self._folder.exists(f"{_IN_USE}/{identity}"):
            raise ZooError(
                f"the key of {identity}, {self._folder.root / _place(identity)}, is missing. Run "
                f"`zoo restore BACKUP --missing` or `zoo keys import {identity}`; `zoo keys rotate {identity}` makes "
                "a new one."
            )

    def generate(self) -> Key:
        key = Key.generate()
        self._folder.append(_MADE_HERE, f"{key.npub}\n".encode(), 1 << 20)
        return key

    def made(self, key: Key) -> bool:
        """Say whether the key was made here. One that was adopted or imported may have a public life of its own."""
        return self._folder.exists(_MADE_HERE) and key.npub.encode() in self._folder.read(_MADE_HERE, 1 << 20)

    def replace(self, identity: str, key: Key) -> Path | None:
        """Install `key`. The old files are kept under `retired/`, whose path is returned."""
        staged = _staged(identity)
        for path, spell in _files(identity).items():
            self._folder.write(staged + path.removeprefix(_place(identity)), f"{spell(key)}\n".encode())
        retired = None
        if self._folder.exists(_place(identity)):
            retired = f"retired/{identity}-{time.time_ns()}"
            self._folder.move(_place(identity), retired)
        self._finish_replacing(identity)
        return self._folder.root / retired if retired else None

    def retired(self) -> list[Retired]:
        """Give the retired keys, oldest first. An `npub` file is enough, so a soul's old secret may be destroyed."""
        if not self._folder.exists("retired"):
            return []
        found = []
        for name in self._folder.names("retired"):
            if (parts := re.fullmatch(r"([^.].*)-(\d{10,20})", name)) and (public := self._retired_public(name)):
                found.append((int(parts[2]), Retired(parts[1], public, int(parts[2]) // 10**9)))
        return [retired for _, retired in sorted(found, key=lambda pair: pair[0])]

    def all_keys(self) -> list[Key]:
        """Give every secret key that can be read here, retired ones too."""
        keys = []
        for entry in self._folder.walk():
            if _is_secret(entry.path) or entry.path.startswith(f"retired/{OPERATIONAL}-"):
                with suppress(ZooError):
                    keys.append(Key.parse(self._folder.read_text(entry.path, 4096)))
        return keys

    def _finish_replacing(self, identity: str) -> Key | None:
        """Do the last step of `replace`, which a crash may have left undone."""
        if self._folder.exists(_staged(identity)):
            with suppress(Missing):  # Another process was quicker.
                self._folder.move(_staged(identity), _place(identity))
        return self.load(identity)

    def _retired_public(self, name: str) -> str | None:
        for file in ("", *(f"/{spelling}" for spelling in _SPELLINGS)):  # The operational key is a file of its own.
            with suppress(ZooError):
                parse = _public_of_secret if not file or _is_secret(file) else _public
                return parse(self._folder.read_text(f"retired/{name}{file}", 4096))
        return None

    def _checked(self, identity: str, path: str, parse: Callable[[str], T]) -> T:
        try:
            return parse(self._folder.read_text(path, 4096))
        except ZooError as error:
            raise self._damaged(identity, path, str(error)) from None

    def _damaged(self, identity: str, path: str, why: str) -> ZooError:
        return ZooError(
            f"the key file {self._folder.root / path} cannot be used: {why}. It was left as it is. "
            f"Restore it from a backup, or run `zoo keys import {identity}`."
        )


def _place(identity: str) -> str:
    return "keys" if identity == OPERATIONAL else f"identities/{_FOLDER_NAMES.get(identity, identity)}"


def _staged(identity: str) -> str:
    return f"retired/.staged-{identity}"


def _files(identity: str) -> dict[str, Callable[[Key], str]]:
    if identity == OPERATIONAL:
        return {"keys": _SPELLINGS["sk.hex"]}
    return {f"{_place(identity)}/{name}": spell for name, spell in _SPELLINGS.items()}


def _is_secret(path: str) -> bool:
    return path == "keys" or path.endswith(_SECRET_FILES)


def _is_of(key: Key, path: str, text: str) -> bool:
    """Say whether a file's text belongs to `key`. One that is spelled as we write it needs no parsing."""
    if text.strip() == _SPELLINGS[os.path.basename(path)](key):
        return True
    return (_public_of_secret if _is_secret(path) else _public)(text) == key.public


def _public_of_secret(text: str) -> str:
    return Key.parse(text).public


def _public(text: str) -> str:
    return parse_name("npub", text).hex()
