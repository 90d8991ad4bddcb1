"""Finds the files that programs can write through memory, of which no watch hears until they are closed."""

import os
import re
from contextlib import suppress
from pathlib import Path

_SHARED = re.compile(rb" rw.s \S+ \S+ \S+ +(/.*)")
_KERNEL_THREAD = 0x200000
_Process = tuple[bytes, int]  # Its id, and the inode in /proc that tells it from a later one with that id.
_Faults = tuple[bytes, ...]  # Its counts of page faults. One that has ended, or is the kernel's, has none.


class MappedFiles:
    """Any thread may use it. It sees only the processes that this user may inspect."""

    def __init__(self) -> None:
        self._without: dict[_Process, _Faults] = {}  # Those that had no such file. To write one takes a page fault.

    def beneath(self, root: Path) -> set[str]:
        top, paths, without = os.path.join(os.path.realpath(root), ""), list[str](), dict[_Process, _Faults]()
        with os.scandir(b"/proc") as entries:
            processes = [(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()]
        for process in processes:
            try:
                faults = () if (known := self._without.get(process)) == () else _faults(process[0])
                if faults != known and (found := _paths(process[0])):
                    paths += found
                else:
                    without[process] = faults
            except (OSError, IndexError):
                continue  # It has just ended.
        self._without = without
        return {path.removeprefix(top) for path in paths if path.startswith(top)}


def _faults(process: bytes) -> _Faults:
    with open(b"/proc/%s/stat" % process, "rb", buffering=0) as file:
        fields = file.read(4096).rpartition(b")")[2].split(maxsplit=10)
    return () if fields[0] == b"Z" or int(fields[6]) & _KERNEL_THREAD else (fields[7], fields[9])


def _paths(process: bytes) -> list[str]:
    with suppress(PermissionError), open(b"/proc/%s/maps" % process, "rb", buffering=0) as maps:
        found = _SHARED.findall(maps.read())
        return [os.fsdecode(path.replace(b"\\012", b"\n")) for path in found if not path.endswith(b" (deleted)")]
    return []
