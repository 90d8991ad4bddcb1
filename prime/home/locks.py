"""Who is running, told by POSIX locks: they end with their process, and a fork does not inherit them."""

import fcntl
import os
import select
import signal
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bridges.host.paths import Home

SUPERVISOR, PRIME = "zoo.lock", "prime.lock"
_FLOCK = struct.Struct("hhqqi4x")


def acquire(path: Path, *, wait: bool = False) -> int | None:
    """Take a lock and give its descriptor, or None if another process holds it.

    The holder must not call `holder`, which would release it.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return None
    return descriptor


@contextmanager
def turn(path: Path) -> Iterator[None]:
    """Wait for the lock, and hold it during the block."""
    descriptor = acquire(path, wait=True)
    assert descriptor is not None
    try:
        yield
    finally:
        os.close(descriptor)


def end(pid: int, signals: Sequence[signal.Signals], seconds: float) -> None:
    """Send a lock's holder each signal in turn, and give it so long to go after each."""
    with suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb", buffering=0) as process:
        for number in signals:
            signal.pidfd_send_signal(process.fileno(), number)
            signal.pidfd_send_signal(process.fileno(), signal.SIGCONT)
            if select.select([process], [], [], seconds)[0]:
                break


def holder(path: Path) -> int | None:
    try:
        with path.open("rb") as file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
    except (FileNotFoundError, NotADirectoryError):
        return None
    kind, *_, pid = _FLOCK.unpack(answer)
    return None if kind == fcntl.F_UNLCK else int(pid)


def supervisor_pid(home: Home) -> int | None:
    return holder(home.run / SUPERVISOR)


def prime_pid(home: Home) -> int | None:
    return holder(home.run / PRIME)
