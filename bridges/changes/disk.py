"""Reads and restores entries beneath a top folder. It follows no link, and no mode that a command set keeps it out."""

import ctypes
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from bridges.changes.entry import Entry
from zoolib.folder import TEMPORARY_PREFIX

_HANDLE = os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC
READ, WRITE = stat.S_IRUSR | stat.S_IXUSR, stat.S_IRWXU


class Top(NamedTuple):
    """Tells a top folder from the mount point that stands at its path once its disk is gone."""

    inode: int  # 0 if it is not known.
    is_mounted: bool


def top_of(root: Path) -> Top:
    return Top(os.stat(root).st_ino, os.path.ismount(os.path.realpath(root)))


def has_left(root: Path, top: Top) -> bool:
    """Whether a mere mount point stands where this folder did. Inodes alone prove nothing, as some disks renumber."""
    with suppress(OSError), os.scandir(root) as entries:
        if top.inode and (now := top_of(root)) != top:
            return (top.is_mounted and not now.is_mounted) or next(entries, None) is None
    return False


def entry_of(info: os.stat_result) -> Entry:
    """Describe a file without its bytes. A folder's size and times change with its files, so they are left out."""
    if stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
        return Entry(info.st_mode, info.st_size, info.st_mtime_ns, info.st_ino, info.st_ctime_ns, None)
    return Entry(info.st_mode, inode=info.st_ino)


def look(folder: int, name: str) -> Entry | None:
    try:
        return entry_of(os.lstat(name, dir_fd=folder))
    except FileNotFoundError:
        return None


@contextmanager
def entered(folder: int | None, name: str, rights: int = READ) -> Iterator[int]:
    """Open a folder, and lend its owner these rights for the block. With no `folder`, `name` is a trusted path."""
    handle = os.open(name, os.O_DIRECTORY | (os.O_PATH if folder is None else _HANDLE), dir_fd=folder)
    try:
        with _lent(handle, rights):
            descriptor = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=handle)
            try:
                yield descriptor
            finally:
                os.close(descriptor)
    finally:
        os.close(handle)


@contextmanager
def folder_at(root: Path, path: str, rights: int = READ) -> Iterator[int]:
    with ExitStack() as stack:
        steps, descriptor = [str(root), *filter(None, path.split("/"))], None
        for number, step in enumerate(steps, 1):
            descriptor = stack.enter_context(entered(descriptor, step, rights if number == len(steps) else READ))
        assert descriptor is not None
        yield descriptor


def entry_at(root: Path, path: str) -> Entry | None:
    folder, _, name = path.rpartition("/")
    with suppress(OSError), folder_at(root, folder) as descriptor:
        return look(descriptor, name)
    return None


def blocks(folder: int, name: str, size: int, block: int) -> Iterator[bytes]:
    """Yield a link's target, or the first `size` bytes of a file."""
    handle = os.open(name, _HANDLE, dir_fd=folder)
    try:
        if stat.S_ISLNK(mode := os.fstat(handle).st_mode):
            yield os.readlink(b"", dir_fd=handle)
        elif stat.S_ISREG(mode):
            with _lent(handle, stat.S_IRUSR):
                descriptor = os.open(f"/proc/self/fd/{handle}", os.O_RDONLY)
            with open(descriptor, "rb", buffering=4096) as file:
                while size > 0 and (data := file.read(min(size, block))):
                    size -= len(data)
                    yield data
    finally:
        os.close(handle)


def read(root: Path, path: str, limit: int) -> bytes:
    """Give the start of a file, or nothing if there is none."""
    folder, _, name = path.rpartition("/")
    with suppress(OSError), folder_at(root, folder) as descriptor:
        return b"".join(blocks(descriptor, name, limit, limit))
    return b""


def remove(folder: int, name: str, entry: Entry) -> None:
    (os.rmdir if entry.is_folder else os.unlink)(name, dir_fd=folder)


def move_folder(root: Path, path: str, target: str) -> None:
    (folder, _, name), (new_folder, _, new_name) = path.rpartition("/"), target.rpartition("/")
    with folder_at(root, folder, WRITE) as old, folder_at(root, new_folder, WRITE) as new, entered(old, name, WRITE):
        os.rename(name, new_name, src_dir_fd=old, dst_dir_fd=new)


def set_mode(folder: int, name: str, mode: int) -> None:
    handle = os.open(name, _HANDLE, dir_fd=folder)
    try:
        if stat.S_IFMT(os.fstat(handle).st_mode) == stat.S_IFMT(mode):
            os.chmod(f"/proc/self/fd/{handle}", stat.S_IMODE(mode))
    finally:
        os.close(handle)


def make(folder: int, name: str, entry: Entry, data: Iterable[bytes], sync: bool = True) -> None:
    """Make a folder, or put anything else in place in one step."""
    if entry.is_folder:
        os.mkdir(name, stat.S_IMODE(entry.mode), dir_fd=folder)
        _hand_over(folder, name)
        set_mode(folder, name, entry.mode)
        return
    temporary = TEMPORARY_PREFIX + os.urandom(8).hex()
    try:
        if entry.is_link:
            os.symlink(b"".join(data), temporary, dir_fd=folder)
        elif entry.is_file:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                file.writelines(data)
                file.flush()
                if sync:
                    os.fsync(file.fileno())
        else:
            os.mknod(temporary, entry.mode, dir_fd=folder)
        _hand_over(folder, temporary)
        if not entry.is_link:
            set_mode(folder, temporary, entry.mode)
        if entry.modified:
            os.utime(temporary, ns=(entry.modified, entry.modified), dir_fd=folder, follow_symlinks=False)
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=folder)
        raise


def sync_all(root: Path) -> None:
    """Wait until all that was written to a folder's disk is on it."""
    with folder_at(root, "") as folder:
        ctypes.CDLL(None).syncfs(folder)


def sweep(root: Path, path: str) -> None:
    """Remove from a folder the half-written files that a crash has left."""
    with suppress(OSError), folder_at(root, path, WRITE) as folder:
        for name in os.listdir(folder):
            if name.startswith(TEMPORARY_PREFIX):
                os.unlink(name, dir_fd=folder)


def changed_since(root: Path, moment_ns: int) -> bool:
    """Whether anything in a folder has changed since then, or cannot be seen. No program can set these times back."""
    unseen: list[OSError] = []
    try:
        for _, folders, files, descriptor in os.fwalk(root, onerror=unseen.append):
            if any(os.lstat(name, dir_fd=descriptor).st_ctime_ns >= moment_ns for name in (".", *folders, *files)):
                return True
    except (OSError, RecursionError):
        return True
    return bool(unseen)


def _hand_over(folder: int, name: str) -> None:
    """Give what root has made to the owner of its folder."""
    if os.geteuid() == 0 and (info := os.fstat(folder)).st_uid:
        os.chown(name, info.st_uid, info.st_gid, dir_fd=folder, follow_symlinks=False)


@contextmanager
def _lent(handle: int, rights: int) -> Iterator[None]:
    info, path = os.fstat(handle), f"/proc/self/fd/{handle}"
    if info.st_mode & rights == rights or info.st_uid != os.geteuid():
        yield
        return
    os.chmod(path, stat.S_IMODE(info.st_mode) | rights)
    try:
        yield
    finally:
        os.chmod(path, stat.S_IMODE(info.st_mode))
