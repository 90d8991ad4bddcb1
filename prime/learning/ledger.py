"""Append-only files of JSON lines, which other fleets append to as well."""

import fcntl
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from bridges.learning.records import Json, fault_in
from identities.errors import Busy, ZooError
from identities.folder import Folder
from identities.text import parse_json, to_json

STRICT = "FLEET_HOOKS_SPEC_STRICT"
MAX_LINE_BYTES = 256 << 10
LOCK_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Line:
    record: Any  # None if the line is no JSON object.
    fault: str | None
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
            size = os.fstat(file.fileno()).st_size
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" + data if is_torn else data)
            file.flush()
            if sync:
                os.fdatasync(file.fileno())

    def lines(self, start: int = 0, only: re.Pattern[bytes] | None = None) -> Iterator[Line]:
        """A last line that is not yet whole may still be being written, and is left for the next reading."""
        if not self.folder.exists(self.path):
            return
        with self.folder.open(self.path) as file:
            file.seek(start)
            while data := file.readline(MAX_LINE_BYTES):
                if only and not only.search(data):
                    continue
                line = self._parse(data, file.tell())
                if line.record is None and not data.endswith(b"\n") and len(data) < MAX_LINE_BYTES:
                    return
                if data.strip():
                    yield line

    def _parse(self, untrusted: bytes, end: int) -> Line:
        try:
            record = parse_json(untrusted)
        except ZooError:
            record = None
        if not isinstance(record, dict):
            return Line(None, "it is torn, or no JSON object", end)
        return Line(record, fault_in(self.kind, record), end)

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


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
