"""Linux's file notifications on the event loop. They cost nothing while idle and need no thread."""

import asyncio
import ctypes
import os
import struct
from collections.abc import Callable
from pathlib import Path

_CLOSE_WRITE, _MOVED_TO, _CREATE, _ONLY_DIR, _DONT_FOLLOW = 0x8, 0x80, 0x100, 0x1000000, 0x2000000
REST_SECONDS = 0.02
_HEADER = struct.Struct("iIII")


class Watcher:
    """Reports (label, file name) for each new file. It can miss some, so its owner also looks now and then."""

    def __init__(self, report: Callable[[str, str], None]) -> None:
        self._libc = ctypes.CDLL(None)
        self._report, self._loop = report, asyncio.get_running_loop()
        self._rest: asyncio.TimerHandle | None = None
        self._labels: dict[int, str] = {}
        self._descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor >= 0:
            self._listen()

    def watch(self, folder: Path, label: str) -> None:
        mask = _CLOSE_WRITE | _MOVED_TO | _CREATE | _ONLY_DIR | _DONT_FOLLOW
        self._labels[self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), mask)] = label
        self._labels.pop(-1, None)

    def close(self) -> None:
        if self._rest:
            self._rest.cancel()
        if self._descriptor >= 0:
            self._loop.remove_reader(self._descriptor)
            os.close(self._descriptor)

    def _listen(self) -> None:
        self._loop.add_reader(self._descriptor, self._read)

    def _read(self) -> None:
        """Report the waiting notifications.

        It then rests, so that a burst of files wakes the loop a few times and not thrice for each.
        """
        self._loop.remove_reader(self._descriptor)
        self._rest = self._loop.call_later(REST_SECONDS, self._listen)
        events, offset = os.read(self._descriptor, 65536), 0
        while offset < len(events):
            watch, _, _, length = _HEADER.unpack_from(events, offset)
            offset += _HEADER.size + length
            if length and watch in self._labels:
                self._report(self._labels[watch], os.fsdecode(events[offset - length : offset].rstrip(b"\0")))
