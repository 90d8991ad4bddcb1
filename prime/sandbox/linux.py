"""The system calls that Python does not wrap."""

import ctypes
import fcntl
import os
import platform
import signal
import socket
import struct

_libc = ctypes.CDLL(None, use_errno=True)

NEW_MOUNT, NEW_UTS, NEW_IPC, NEW_USER, NEW_PID, NEW_NET = 0x20000, 1 << 26, 1 << 27, 1 << 28, 1 << 29, 1 << 30
READ_ONLY, NO_SUID, NO_DEVICES, NO_EXEC, BIND, RECURSIVE, PRIVATE = 1, 2, 4, 8, 1 << 12, 1 << 14, 1 << 18
SET_DEATH_SIGNAL, SET_DUMPABLE, SET_SECCOMP, DROP_BOUNDING_CAPABILITY, SET_NO_NEW_PRIVILEGES = 1, 4, 22, 24, 38

_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
_MOUNT_SETATTR = 442
_AT_RECURSIVE = 0x8000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def _call(function: str, label: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{label}: {os.strerror(number)}")
    return result


def syscall(name: str, number: int, *arguments: int | bytes | None) -> int:
    return _call("syscall", name, number, *arguments)


def prctl(option: int, first: int = 0, second: int | bytes = 0) -> None:
    _call("prctl", f"prctl {option}", option, first, second, 0, 0)


def unshare(flags: int) -> None:
    _call("unshare", "unshare", flags)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    _call("mount", f"mount {target}", *map(os.fsencode, (source, target, kind)), flags, options.encode() or None)


def restrict_mount(target: str, attributes: int, *, recursive: bool = True) -> None:
    settings = struct.pack("QQQQ", attributes, 0, 0, 0)
    flags = _AT_RECURSIVE if recursive else 0
    syscall("mount_setattr", _MOUNT_SETATTR, -100, os.fsencode(target), flags, settings, len(settings))


def make_root(folder: str) -> None:
    """Make `folder` the root, and detach the old one."""
    os.chdir(folder)
    syscall("pivot_root", _PIVOT_ROOT[platform.machine()], b".", b".")
    _call("umount2", "umount", b".", 2)
    os.chdir("/")


def raise_loopback() -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def drop_privileges() -> None:
    for capability in range(64):
        try:
            prctl(DROP_BOUNDING_CAPABILITY, capability)
        except OSError:
            if not capability:
                raise
            break  # Past the last that this kernel knows.
    _call("capset", "capset", ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), bytes(24))
    prctl(SET_NO_NEW_PRIVILEGES, 1)


def die_with_parent(parent: int) -> None:
    prctl(SET_DEATH_SIGNAL, signal.SIGKILL)
    if os.getppid() != parent:  # It died before we asked.
        os._exit(1)
