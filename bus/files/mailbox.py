"""Takes the files that people and scripts drop into the shared folders onto the bus, each once."""

import asyncio
import fcntl
import hashlib
import logging
import os
import re
import secrets
import signal as unix_signal
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from bus.files.mirror import COPY_NAME
from bus.files.signalfile import MAX_FILE_BYTES, Unfinished, parse_signal_file
from bus.log import SignalLog
from bus.signal import Signal
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Busy, ZooError
from zoolib.folder import Folder, Missing
from zoolib.text import one_line

PATIENCE = 5.0  # Seconds for which a closed, unparsable file may rest before it counts as bad.
KEEP_REJECTED = 1000
REJECTED = "rejected"
_LEFTOVER = re.compile(
    r"""
      \..* | .*~ | \#.*\# | ~\$.* | 4913 | .*___jb_(tmp|old|bak)___      # Hidden files, and editors' own.
    | .*\.(bak|backup|old|orig|rej|(auto)?save)(\.?\d+)?                 # Earlier versions.
    | .*\.(sw[nopx]|kate-swp|lock|te?mp)[\d.]*                           # Unfinished ones.
    | .*\.(aria2|!qb|!ut)                                                # Download managers' own.
    | .*\.(part|partial|filepart|crdownload|crswap|opdownload|download)  # Browsers' and other transfers.
    | .*\.sync-conflict-\d{8}-\d{6}.* | ~syncthing~.*                    # Syncthing's conflict copies, and its own.
    | .*\(.{0,80}conflicted\ copy.*\).*                                  # Dropbox's and Nextcloud's conflict copies.
    | (?-i:sed[A-Za-z0-9]{6})                                # What `sed -i` writes before it renames.
    | thumbs\.db | desktop\.ini | .*:zone\.identifier                    # Windows' own.
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)

log = logging.getLogger(__name__)


def is_dropped(name: str) -> bool:
    """Whether a file of this name is somebody's signal, not our own copy or what a program left beside it."""
    return not (COPY_NAME.fullmatch(name) or _LEFTOVER.fullmatch(name))


class _Dropped(NamedTuple):
    modified_ns: int
    path: str


class _NoRoom(Exception):
    def __init__(self, to: str) -> None:
        self.to = to


class Mailbox:
    def __init__(
        self, db: Database, signals: SignalLog, shared: Folder, clock: Clock, submit: Callable[[Signal], object]
    ) -> None:
        self._db, self._signals, self._shared, self._clock, self._submit = db, signals, shared, clock, submit
        self._resting: dict[str, tuple[str, float]] = {}  # Path: its fingerprint, and since when.
        self._addressees: dict[str, dict[_Dropped, str]] = {}  # By folder, of the files that wait for room.

    async def collect(self, folder: str) -> bool:
        """Take what lies in `signals` or `inbox/<soul>`, oldest first, and say whether some file must wait."""
        known, self._addressees[folder] = self._addressees.get(folder, {}), {}
        held, full, waiting = self._addressees[folder], set[str](), False
        for dropped in await asyncio.to_thread(self._oldest_first, folder):
            if (to := known.get(dropped)) in full:  # So a long line of them is not read again and again.
                held[dropped] = to
                continue
            try:
                waiting |= not await self._take(dropped.path, full)
            except Missing:
                self._resting.pop(dropped.path, None)
            except _NoRoom as error:
                if folder != "signals":  # The rest are for the same full queue.
                    return True
                held[dropped] = error.to
                full.add(error.to)
            except Busy:
                return True
            except ZooError as error:
                await asyncio.to_thread(self._reject, dropped.path, str(error))
        return waiting or bool(full)

    def _oldest_first(self, folder: str) -> list[_Dropped]:
        found = []
        with self._shared.directory(folder) as descriptor:
            for name in filter(is_dropped, os.listdir(descriptor)):
                with suppress(FileNotFoundError):
                    info = os.lstat(name, dir_fd=descriptor)
                    if not stat.S_ISDIR(info.st_mode):
                        found.append(_Dropped(info.st_mtime_ns, f"{folder}/{name}"))
        return sorted(found)

    async def _take(self, path: str, full: set[str]) -> bool:
        found = await asyncio.to_thread(self._read, path)
        if found is None:
            return False
        untrusted, fingerprint = found
        top, *rest = path.split("/")
        try:
            signal = parse_signal_file(
                untrusted,
                inbox=rest[0].lower() if top == "inbox" else None,
                default_id=fingerprint,
                now=self._clock.now(),
            )
        except Unfinished:
            if self._has_rested(path, fingerprint):
                raise
            return False
        self._resting.pop(path, None)
        known = self._signals.get(signal.id)
        if known is None:
            self._offer(signal, full)
        elif (known.type, known.data) != (signal.type, signal.data):
            raise ZooError(f"the id {signal.id} belongs to another signal; give this one a new id, or none")
        await self._db.synced()
        await asyncio.to_thread(self._remove_unless_rewritten, path, fingerprint)
        return True

    def _offer(self, signal: Signal, full: set[str]) -> None:
        """Submit a signal, unless its addressee's queue is full.

        Nothing overtakes a file that waits for the same addressee.
        """
        if signal.to not in full:
            with suppress(Busy):
                self._submit(signal)
                return
        raise _NoRoom(signal.to)

    def _read(self, path: str) -> tuple[bytes, str] | None:
        """Give a file's content and a fingerprint of this one writing of it, or None while a writer has it open."""
        with self._shared.open(path) as file:
            info = os.fstat(file.fileno())
            if info.st_size > MAX_FILE_BYTES:
                raise ZooError(f"a signal file may have {MAX_FILE_BYTES:,} bytes; put the rest in store/")
            if _is_being_written(file.fileno()):
                return None
            content = file.read(MAX_FILE_BYTES)
        return content, hashlib.sha256(os.fsencode(f"{path}\0{info.st_mtime_ns}\0") + content).hexdigest()

    def _remove_unless_rewritten(self, path: str, fingerprint: str) -> None:
        found = self._read(path)
        if found and found[1] == fingerprint:
            self._shared.remove(path)

    def _has_rested(self, path: str, fingerprint: str) -> bool:
        seen, since = self._resting.get(path, ("", 0.0))
        if seen != fingerprint:
            self._resting[path] = fingerprint, self._clock.steady()
            return False
        return self._clock.steady() - since >= PATIENCE

    def _reject(self, path: str, reason: str) -> None:
        self._resting.pop(path, None)
        folder, _, name = path.rpartition("/")
        if name == REJECTED:  # A file stands where the folder must go.
            self._shared.move(path, path := f"{path}.{secrets.token_hex(4)}")
        target = f"{folder}/{REJECTED}/{os.fsdecode(os.fsencode(name)[:200])}"
        if self._shared.exists(target):
            target += f".{secrets.token_hex(4)}"
        self._shared.write(f"{target}.reason.txt", f"{reason}\n".encode(errors="backslashreplace"), sync=False)
        self._shared.move(path, target)
        log.warning("rejected %s: %s", one_line(path), one_line(reason))
        reasons = [e for e in self._shared.entries(f"{folder}/{REJECTED}") if e.path.endswith(".reason.txt")]
        for entry in sorted(reasons, key=lambda entry: entry.modified_ns)[:-KEEP_REJECTED]:
            with suppress(ZooError):
                self._shared.remove(entry.path)
                self._shared.remove(entry.path.removesuffix(".reason.txt"))


def _is_being_written(descriptor: int) -> bool:
    """Whether anyone has the file open for writing, in which case the kernel refuses a read lease."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, unix_signal.SIGURG)  # The default, SIGIO, would kill us.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:  # Another user's file takes no lease; `PATIENCE` covers it.
        return isinstance(error, BlockingIOError)
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False
