"""Asks the kernel whether anything in a tree has changed, so that an unchanged tree need not be scanned.

It never says what has changed: a write through a hard link is reported under the link's name alone.
"""

import ctypes
import os
import struct
from contextlib import suppress

MOST_FOLDERS = 50_000  # Watches come from an allowance that the operator's editor needs too.
_EVENTS = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800  # Every one that tells of a change.
_HEADER = struct.Struct("iIII")
# ext4, Btrfs, XFS, tmpfs, F2FS, ZFS, bcachefs and overlayfs. Another machine may change any other kind unseen.
_LOCAL = {0xEF53, 0x9123683E, 0x58465342, 0x01021994, 0xF2F52010, 0x2FC12FC1, 0xCA451A4E, 0x794C7630}
_libc = ctypes.CDLL(None)


class Watch:
    def __init__(self) -> None:
        self._descriptor: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._watches: set[int] = set()

    @property
    def is_whole(self) -> bool:
        """Whether it hears of every folder that was added."""
        return self._descriptor >= 0

    def add(self, folder: int) -> None:
        if not self.is_whole:
            return
        watch = _libc.inotify_add_watch(self._descriptor, b"/proc/self/fd/%d" % folder, _EVENTS)
        if watch not in self._watches:
            self._watches.add(watch)
            if watch < 0 or len(self._watches) > MOST_FOLDERS or not _is_local(folder):
                self.close()

    def heard(self) -> set[str]:
        """Give the last steps of the paths that have changed since the last call. "" stands for any other event."""
        events, offset, names = b"", 0, set()
        if self.is_whole:
            with suppress(BlockingIOError):
                events = os.read(self._descriptor, 1 << 20)
        while offset < len(events):
            length = _HEADER.unpack_from(events, offset)[3]
            offset += _HEADER.size + length
            names.add(os.fsdecode(events[offset - length : offset].rstrip(b"\0")))
        return names

    def close(self) -> None:
        if self.is_whole:
            os.close(self._descriptor)
        self._descriptor = -1


def _is_local(folder: int) -> bool:
    info = ctypes.create_string_buffer(256)
    return _libc.fstatfs(folder, info) == 0 and struct.unpack_from("I", info)[0] in _LOCAL
