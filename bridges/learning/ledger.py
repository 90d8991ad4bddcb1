"""Reads and appends to files of JSON lines, which other fleets append to as well."""

import fcntl
import io
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from bridges.host.messages import Json
from bridges.learning.records import fault_in
from zoolib.errors import Busy, ZooError
from zoolib.folder import Folder
from zoolib.text import decode, parse_json, to_json

STRICT = "FLEET_HOOKS_SPEC_STRICT"
MAX_LINE_BYTES = 256 << 10
LOCK_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Line:
    record: Json | None  # None if the line is no JSON object.
    fault: str | None
    start: int
    end: int


@dataclass(frozen=True)
class Ledger:
    folder: Folder
    kind: str
    strict: bool = False
    beneath: str = ""

    @property
    def path(self) -> str:
        return f"{self.beneath}{self.kind}.jsonl"

    def append(self, *records: Json, sync: bool = False) -> None:
        for fault in filter(None, (fault_in(self.kind, record) for record in records)):
            if self.strict:
                raise ZooError(f"a record for {self.path} breaks its schema, and {STRICT} is set: {fault}")
            log.warning("a record for %s breaks its schema: %s", self.path, fault)
        data = "".join(f"{to_json(record)}\n" for record in records).encode()
        with self._locked() as file:
            self._require_utf8(file)
            size = os.fstat(file.fileno()).st_size
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" + data if is_torn else data)
            file.flush()
            if sync:
                os.fdatasync(file.fileno())

    def lines(self, start: int = 0, only: re.Pattern[bytes] | None = None) -> Iterator[Line]:
        """Yield the lines from the byte `start` on, or with `only` those that match it.

        An unfinished last line may still be being written, so it ends where it starts, and will be read again.
        """
        if not self.folder.exists(self.path):
            return
        with self.folder.open(self.path) as file:
            self._require_utf8(file)
            file.seek(end := start)
            for data, size, is_ended in _split(file):
                start, end = end, end + size
                if data.strip() and (not only or only.search(data)):
                    record, fault = self._parse(data, size)
                    yield Line(record, fault, start, end if is_ended or record is not None else start)

    def records(self) -> Iterator[Json]:
        return (line.record for line in self.lines() if line.record is not None)

    def overwrite(self, change: Callable[[Json], Json | None]) -> None:
        """Put a shorter record in the place of each for which `change` gives one.

        It is padded with spaces, so that no line moves under another fleet that reads or appends.
        """
        if not self.folder.exists(self.path):
            return
        with self._locked() as file:
            fcntl.fcntl(file, fcntl.F_SETFL, 0)  # With O_APPEND, every write goes to the end.
            for line in self.lines():
                if line.record is not None and (changed := change(line.record)):
                    room = len(os.pread(file.fileno(), line.end - line.start, line.start).rstrip(b"\r\n"))
                    data = to_json(changed).encode()
                    os.pwrite(file.fileno(), (data if len(data) <= room else b"").ljust(room), line.start)
            os.fdatasync(file.fileno())

    def _parse(self, untrusted: bytes, size: int) -> tuple[Json | None, str | None]:
        if size > MAX_LINE_BYTES:
            return None, f"it is longer than {MAX_LINE_BYTES:,} bytes"
        try:
            text = decode(untrusted)
        except ZooError:
            return None, "it is not UTF-8 text; save the file as UTF-8"
        try:
            record = parse_json(text)
        except ZooError as error:
            return None, f"it is torn, or {error}"
        if not isinstance(record, dict):
            return None, "it is no JSON object; write one on each line"
        return record, fault_in(self.kind, record)

    def _require_utf8(self, file: BinaryIO) -> None:
        """Refuse a file that no fleet can append to. JSON in UTF-8 has no NUL."""
        if b"\0" in os.pread(file.fileno(), 4, 0):
            raise ZooError(f"{self.folder.root / self.path} is not UTF-8 text; save it as UTF-8")

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        self.folder.append(self.path, b"", 1 << 62)  # Makes it, and refuses anything but a regular file.
        with self.folder.directory(self.beneath) as parent:
            flags = os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(f"{self.kind}.jsonl", flags, dir_fd=parent), "ab") as file:
                deadline = time.monotonic() + LOCK_SECONDS
                while not _try_lock(file):
                    if time.monotonic() > deadline:
                        raise Busy(f"another program has kept {self.path} locked for {LOCK_SECONDS} s; try again")
                    time.sleep(0.005)
                yield file


def _split(file: BinaryIO) -> Iterator[tuple[bytes, int, bool]]:
    """Yield each line up to the limit, its whole size, and whether it has its end: LF, CRLF or CR."""
    with io.TextIOWrapper(file, "latin-1", newline="") as reader:  # One character for each byte.
        while first := reader.readline(MAX_LINE_BYTES):
            last, size = first, len(first)
            while not last.endswith(("\n", "\r")) and len(last) == MAX_LINE_BYTES:
                size += len(last := reader.readline(MAX_LINE_BYTES))
            yield first.encode("latin-1"), size, last.endswith(("\n", "\r"))


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
