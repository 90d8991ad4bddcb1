"""Asks the kernel which paths of a tree have changed, so that the rest need not be scanned.

Each file is watched as well as each folder. A folder tells of a write only under the name that was used, which may be a
hard link that is gone by now. A write to mapped memory is told of once the file is closed.
"""

import ctypes
import errno
import fcntl
import os
import re
import struct
import termios
from contextlib import suppress
from pathlib import Path

from bridges.changes.entry import join

# Watches come from an allowance that the operator's editor needs too. Files take half of it at most.
MOST_FOLDERS = 50_000  # In one tree.
MOST_WATCHES = 100_000  # In all trees together. Past that, no file is watched.
_ALLOWANCE = Path("/proc/sys/fs/inotify/max_user_watches")
_EVENTS = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800  # Every one that tells of a change.
_CLOSED, _OVERFLOW, _ENDED, _DONT_FOLLOW, _ONCE = 0x8, 0x4000, 0x8000, 0x2000000, 0x80000000
_HEADER = struct.Struct("iIII")
# ext4, Btrfs, XFS, tmpfs, F2FS, ZFS, bcachefs and overlayfs. Another machine may change any other kind unseen.
_LOCAL = {0xEF53, 0x9123683E, 0x58465342, 0x01021994, 0xF2F52010, 0x2FC12FC1, 0xCA451A4E, 0x794C7630}
_libc = ctypes.CDLL(None, use_errno=True)
_libc.inotify_add_watch.argtypes = ctypes.c_int, ctypes.c_char_p, ctypes.c_uint32
_open: set["Watch"] = set()


class Watch:
    """Add each path before looking at it. Add it again once it has been `heard`, with all beneath it."""

    def __init__(self, root: Path) -> None:
        self._mount = re.compile(rb" %s[ /]\S*" % re.escape(_as_in_mounts(os.path.realpath(root))))
        self.closed: set[str] = set()  # The files that a writer has closed, as the latest `heard` has found.
        self._is_exact = True  # Whether it hears of every file, and so can say which have changed.
        self._start()

    def _start(self) -> None:
        self._paths: dict[int, str] = {}  # By the number of their watch.
        self._folders: set[int] = set()
        self._unwatched: set[str] = set()  # Files that cannot be read, and all but one of a file's names.
        self._mounts, self._room, self._was_exact = self._mounts_now(), self._room_now(), self._is_exact
        self._descriptor: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        _open.add(self)

    def add_folder(self, descriptor: int, path: str) -> None:
        """Hear of the names in an open folder."""
        if self._descriptor >= 0:
            self._folders.add(number := self._add(b"/proc/self/fd/%d" % descriptor, _EVENTS, path))
            if number < 0 and self._was_exact:  # The next `heard` starts again, with folders alone.
                self.blur()
            elif number < 0 or len(self._folders) > MOST_FOLDERS or not _is_local(descriptor):
                self.close()

    def add(self, folder: int, name: str, path: str) -> None:
        """Hear of the next change to an entry of an open folder, by whatever name it is made."""
        if len(self._paths) >= self._room:
            self.blur()
        if self._is_exact and self._descriptor >= 0:
            place = b"/proc/self/fd/%d/%s" % (folder, os.fsencode(name))
            self._folders.discard(self._add(place, _EVENTS | _DONT_FOLLOW | _ONCE, path))

    def blur(self) -> None:
        """From now on, say only whether anything has changed."""
        self._is_exact = False

    def heard(self) -> set[str] | None:
        """Give the paths that may have changed since the last call, or None if any may have."""
        self.closed = set()
        if self._descriptor < 0:
            return None
        (waiting,) = struct.unpack("I", fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4)))
        paths = self._paths_in(os.read(self._descriptor, waiting) if waiting else b"")
        if self._mounts != self._mounts_now() or (self._was_exact and not self._is_exact):
            self.close()
            self._start()
            return None
        if not paths:
            return paths
        self._room = self._room_now()
        paths |= self._unwatched
        self._unwatched = set()
        return paths if self._is_exact else None

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor, self._paths = -1, {}
        _open.discard(self)

    def _add(self, place: bytes, events: int, path: str) -> int:
        number: int = _libc.inotify_add_watch(self._descriptor, place, events)
        if number < 0:
            self._unwatched.add(path)
            if ctypes.get_errno() == errno.ENOSPC:
                self._release_files()
        elif (former := self._paths.setdefault(number, path)) != path:
            self._paths[number] = path
            self._unwatched.add(former)
        return number

    def _release_files(self) -> None:
        """Give the files' watches back at once, since no program of the user's can get another one now."""
        self.blur()
        for number in self._paths.keys() - self._folders:
            _libc.inotify_rm_watch(self._descriptor, number)
            del self._paths[number]

    def _paths_in(self, events: bytes) -> set[str] | None:
        offset, paths, is_whole = 0, set[str](), True
        while offset < len(events):
            number, kind, _, length = _HEADER.unpack_from(events, offset)
            offset += _HEADER.size + length
            if kind & _OVERFLOW:
                is_whole = False
            if (path := self._paths.get(number)) is not None:
                name = events[offset - length : offset].rstrip(b"\0") if number in self._folders else b""
                paths.add(path := join(path, os.fsdecode(name)))
                if kind & _CLOSED:
                    self.closed.add(path)
            if kind & _ENDED:
                self._paths.pop(number, None)
                self._folders.discard(number)
        if not is_whole:
            self.closed |= self._forget_ended()
        return paths if is_whole else None

    def _forget_ended(self) -> set[str]:
        """Give the paths whose watch has ended, as a file's does with its first event, even one that was lost."""
        listed = re.findall(rb"^inotify wd:(\w+)", Path(f"/proc/self/fdinfo/{self._descriptor}").read_bytes(), re.M)
        ended = self._paths.keys() - {int(number, 16) for number in listed}
        self._folders -= ended
        return {self._paths.pop(number) for number in ended}

    def _room_now(self) -> int:
        others = sum(len(watch._paths) for watch in list(_open) if watch is not self)
        with suppress(OSError):
            return min(MOST_WATCHES, int(_ALLOWANCE.read_bytes()) // 2) - others
        return 0

    def _mounts_now(self) -> list[bytes]:
        """List the disks that are mounted in the tree, since a new one causes no event."""
        with open("/proc/self/mounts", "rb") as mounts:
            return self._mount.findall(mounts.read())


def _as_in_mounts(path: str) -> bytes:
    return re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % found[0][0], os.fsencode(path))


def _is_local(folder: int) -> bool:
    info = ctypes.create_string_buffer(256)
    return _libc.fstatfs(folder, info) == 0 and struct.unpack_from("I", info)[0] in _LOCAL
