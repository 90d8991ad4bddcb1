"""The one opener for files that someone else may write: beneath a root, no links, regular, bounded.

Each step of a path is opened relative to the one before and never through a symlink, so swapping a
folder for a link in mid-call gains nothing. The root is trusted and is never created: a folder that has
vanished with its disk stays vanished.
"""

import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO, ClassVar

from zoolib.errors import Denied, ZooError, in_words
from zoolib.text import decode, mark_of, to_text

MAX_PATH_DEPTH = 32
TEMPORARY_PREFIX = ".zoo-tmp-"
_UNNAMEABLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # The other surrogates stand for bytes that are no UTF-8.
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY


class Missing(ZooError):
    """No such file."""


@dataclass(frozen=True)
class Entry:
    path: str
    is_dir: bool
    size: int
    modified_ns: int


def split(untrusted_path: str) -> list[str]:
    """Give the steps of a relative path that stays beneath its start."""
    steps = [step for step in untrusted_path.split("/") if step not in ("", ".")]
    if untrusted_path.startswith("/") or ".." in steps:
        raise Denied(f"{untrusted_path[:200]!r} leaves its folder; use a relative path with no '..'")
    if len(steps) > MAX_PATH_DEPTH or _UNNAMEABLE.search(untrusted_path):
        raise Denied(f"a path may have {MAX_PATH_DEPTH} steps at most, and no NUL or half of a surrogate pair")
    return steps


def is_misnamed(name: str, wanted: str) -> bool:
    """Whether `name` is `wanted` in another letter case, or with the ending that Notepad adds."""
    return name != wanted and name.lower().removesuffix(".txt") == wanted.lower()


@dataclass(frozen=True)
class Folder:
    root: Path
    file_mode: int = 0o644
    never_empty: bool = False  # Then an empty root is a mount point whose disk is away, and nothing is made in it.
    guarded: ClassVar[set[Path]] = set()  # Roots that are `never_empty` for this whole process, whoever opens them.

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        with self._parent(path) as (parent, name), open(open_regular(parent, name, os.O_RDONLY), "rb") as file:
            yield file

    def read(self, path: str, limit: int) -> bytes:
        with self.open(path) as file:
            size = os.fstat(file.fileno()).st_size
            if size > limit:
                raise ZooError(f"{path} is larger than the limit of {limit:,} bytes")
            return file.read(size)

    def read_text(self, path: str, limit: int) -> str:
        data = self.read(path, limit)
        try:
            return decode(data)
        except ZooError as error:
            raise ZooError(f"{path}: {error}") from None

    @contextmanager
    def replacing(self, path: str, *, sync: bool = True) -> Iterator[BinaryIO]:
        """Write a file that takes the place of `path` in one step, and only if the block ends well."""
        with self._parent(path, create=True) as (parent, name):
            with suppress(FileNotFoundError):
                _require_regular(os.lstat(name, dir_fd=parent), name)
            with _temporary(parent, name, self.file_mode) as descriptor:
                with open(descriptor, "wb", closefd=False) as file:
                    yield file
                if sync:
                    os.fsync(descriptor)
            if sync:
                os.fsync(parent)

    def write(self, path: str, data: bytes, *, sync: bool = True) -> None:
        with self.replacing(path, sync=sync) as file:
            file.write(data)

    def spread(self, files: Iterable[tuple[Iterable[str], str, bytes]]) -> None:
        """Write many (folders, name, data), each into all of its folders, whole but not synced.

        A folder is opened once, and where the file system can, the copies of a file are links to it.
        """
        with ExitStack() as stack:
            opened = cache(lambda folder: stack.enter_context(self.directory(folder, create=True)))
            for folders, name, data in files:
                source = None
                for parent in map(opened, folders):
                    if source is None or not _link(source, parent, name):
                        with _temporary(source := parent, name, self.file_mode) as descriptor:
                            _write_all(descriptor, data)

    def append(self, path: str, data: bytes, limit: int) -> None:
        """Append all of the data or none, so that a disk that fills up leaves no half line for the next one to join."""
        with self._parent(path, create=True) as (parent, name):
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with open(open_regular(parent, name, flags, self.file_mode), "ab", buffering=0) as file:
                if file.tell() + len(data) > limit:
                    raise ZooError(f"{path} would pass the limit of {limit:,} bytes")
                if (written := file.write(data)) < len(data):
                    file.truncate(file.tell() - written)
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def append_text(self, path: str, text: str, limit: int) -> None:
        """Add text to a file, with the file's line ends and in its encoding."""
        saved = self.read(path, limit) if self.exists(path) else b""
        try:
            plain = to_text(saved)
        except ZooError as error:
            raise ZooError(f"{path}: {error}") from None
        if plain.partition("\n")[0].endswith("\r") and "\r" not in text:
            text = text.replace("\n", "\r\n")
        self.append(path, text.encode(mark_of(saved)[1]), limit)

    def remove(self, path: str) -> None:
        with self._parent(path) as (parent, name):
            os.unlink(name, dir_fd=parent)

    def move(self, path: str, to: str) -> None:
        with self._parent(path) as (source, name), self._parent(to, create=True) as (target, new_name):
            os.rename(name, new_name, src_dir_fd=source, dst_dir_fd=target)

    def stat(self, path: str) -> os.stat_result:
        """Describes a link itself, never its target."""
        with self._parent(path) as (parent, name):
            return os.lstat(name, dir_fd=parent)

    def exists(self, path: str) -> bool:
        try:
            self.stat(path)
        except Missing:
            return False
        return True

    def names(self, path: str = "") -> list[str]:
        with self.directory(path) as descriptor:
            return os.listdir(descriptor)

    def entries(self, path: str = "") -> list[Entry]:
        """List the regular files and folders in one folder, by name."""
        prefix = "".join(f"{step}/" for step in split(path))
        found = []
        with self.directory(path) as descriptor:
            for name in sorted(os.listdir(descriptor)):
                with suppress(FileNotFoundError):
                    info = os.lstat(name, dir_fd=descriptor)
                    is_dir = stat.S_ISDIR(info.st_mode)
                    if (is_dir or stat.S_ISREG(info.st_mode)) and not name.startswith(TEMPORARY_PREFIX):
                        found.append(Entry(prefix + name, is_dir, info.st_size, info.st_mtime_ns))
        return found

    def walk(self, path: str = "") -> Iterator[Entry]:
        """Yield every regular file beneath `path`. Folders that vanish, lie too deep or are closed are passed over."""
        for entry in self.entries(path):
            if not entry.is_dir:
                yield entry
                continue
            with suppress(ZooError):
                yield from self.walk(entry.path)

    @contextmanager
    def directory(self, path: str = "", *, create: bool = False) -> Iterator[int]:
        with _explained(path), self._descend(split(path), create) as descriptor:
            yield descriptor

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        steps = split(path)
        if not steps:
            raise ZooError("that path names a folder; name a file in it")
        with _explained(path), self._descend(steps[:-1], create) as descriptor:
            yield descriptor, steps[-1]

    @contextmanager
    def _descend(self, steps: list[str], create: bool) -> Iterator[int]:
        try:
            descriptor = os.open(self.root, _DIRECTORY)
        except FileNotFoundError:
            raise Missing(f"the folder {self.root.name} is gone; is its disk attached?") from None
        try:
            if create and (self.never_empty or self.root in self.guarded) and not os.listdir(descriptor):
                raise Missing(f"the folder {self.root.name} is empty; is its disk attached?")
            for step in steps:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(step, 0o755 if self.file_mode & 0o044 else 0o700, dir_fd=descriptor)
                above, descriptor = descriptor, os.open(step, _DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                os.close(above)
            yield descriptor
        finally:
            os.close(descriptor)


@contextmanager
def _temporary(parent: int, name: str, mode: int) -> Iterator[int]:
    """Open a new file, which gets its name when the block ends well."""
    temporary = TEMPORARY_PREFIX + os.urandom(8).hex()
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)
    try:
        try:
            yield descriptor
        finally:
            os.close(descriptor)
        os.rename(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=parent)
        raise


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _link(source: int, target: int, name: str) -> bool:
    try:
        os.link(name, name, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
    except OSError:
        return False
    return True


def open_regular(parent: int, name: str, flags: int, mode: int = 0o644) -> int:
    """Open a regular file in an open folder, and never a link."""
    with suppress(FileNotFoundError):  # Merely opening a device or a pipe has effects, so look first.
        _require_regular(os.lstat(name, dir_fd=parent), name)
    descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, mode, dir_fd=parent)
    try:
        _require_regular(os.fstat(descriptor), name)
    except ZooError:
        os.close(descriptor)
        raise
    return descriptor


def _require_regular(info: os.stat_result, name: str) -> None:
    if stat.S_ISDIR(info.st_mode):
        raise ZooError(f"{name} is a folder; name a file in it")
    if not stat.S_ISREG(info.st_mode):
        raise Denied(f"{name} is a link or a special file; only regular files are opened")


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Missing(f"{path} does not exist") from None
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENOTDIR):
            raise Denied(f"{path} leads through a link or a file; only real folders are entered") from None
        raise ZooError(in_words(error, path)) from None
