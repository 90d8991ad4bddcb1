"""Landlock, as a second wall behind the mounts, where the kernel has it. Many Qubes kernels do not."""

import os
import stat
import struct
from collections.abc import Iterable

from prime.sandbox import linux

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446
_READ = 0b1101  # Execute, read a file, read a folder.
_FOR_FILES = 0b111 | 1 << 14 | 1 << 15


def abi() -> int:
    try:
        return linux.syscall("landlock", _CREATE, None, 0, 1)
    except OSError:
        return 0


def restrict(writable: Iterable[str], *, network: bool) -> None:
    version = abi()
    if version < 2:  # The first version forbids every move between folders.
        return
    files = (1 << (16 if version >= 5 else 15 if version >= 3 else 14)) - 1
    tcp = 0b11 if version >= 4 and not network else 0
    scopes = 0b11 if version >= 6 else 0  # Abstract sockets and signals.
    ruleset = linux.syscall("landlock", _CREATE, struct.pack("QQQ", files, tcp, scopes), 24, 0)
    for path, rights in [("/", _READ), *((path, files) for path in writable)]:
        target = os.open(path, os.O_PATH)
        allowed = rights if stat.S_ISDIR(os.fstat(target).st_mode) else rights & _FOR_FILES
        linux.syscall("landlock", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, target), 0)
        os.close(target)
    linux.syscall("landlock", _RESTRICT, ruleset, 0)
    os.close(ruleset)
