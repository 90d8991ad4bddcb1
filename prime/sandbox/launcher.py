"""Forks the keeper of each program's sandbox, since starting Python takes longer than making a sandbox.

It is executed afresh and reads no sandbox's description, so a fork holds nothing of Prime's or of another sandbox's.
Its standard input is a socket to Prime. When that closes it exits, and every sandbox dies with it.

An order is a pipe for reports, followed by the descriptors that `init.main` takes. The first report is the keeper's
pid, or why it has none. The second is its exit status.
"""

import gc
import os
import selectors
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from prime.sandbox import init

_MOST_PASSED = 6


def main() -> NoReturn:
    gc.freeze()
    prime, waiting = socket.socket(fileno=0), selectors.PollSelector()
    waiting.register(prime, selectors.EVENT_READ)
    while True:
        for ready, _ in waiting.select():
            if ready.data:
                _reap(*ready.data)
                waiting.unregister(ready.fd)
                os.close(ready.fd)
                continue
            order, descriptors, _, _ = socket.recv_fds(prime, 1, _MOST_PASSED)
            if not order:
                os._exit(0)
            reports, *passed = descriptors
            if pid := _fork(reports, passed):
                waiting.register(os.pidfd_open(pid), selectors.EVENT_READ, (pid, reports))
            else:
                os.close(reports)
            for descriptor in passed:
                os.close(descriptor)


def _fork(reports: int, passed: list[int]) -> int | None:
    launcher = os.getpid()
    try:
        pid = os.fork()
    except OSError as error:
        _report(reports, error.strerror)
        return None
    if not pid:
        init.main(launcher, *passed)
    if not _report(reports, pid):  # Prime has given up waiting.
        os.kill(pid, signal.SIGKILL)
    return pid


def _reap(pid: int, reports: int) -> None:
    _report(reports, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os.close(reports)


def _report(reports: int, what: object) -> bool:
    with suppress(BrokenPipeError):
        return bool(os.write(reports, f"{what}\n".encode()))
    return False
