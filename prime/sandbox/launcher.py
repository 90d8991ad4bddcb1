"""Forks the keeper of each program's sandbox, since starting Python takes longer than making a sandbox.

It is executed afresh and reads no sandbox's description, so a fork holds nothing of Prime's or of another sandbox's.
Its standard input is a socket to Prime. When that closes it exits, and every sandbox dies with it.

An order is a pipe for reports, followed by the descriptors that `init.main` takes. The first report is the keeper's
pid, or why it has none. The second is its exit status. If Prime closes the pipe before that, the keeper is killed.
"""

import gc
import os
import select
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from prime.sandbox import init

_MOST_PASSED = 6


def main() -> NoReturn:
    gc.freeze()
    prime, waiting = socket.socket(fileno=0), select.poll()
    waiting.register(prime, select.POLLIN)
    keepers: dict[int, tuple[int, int]] = {}  # By a handle on each: its pid and its reports.
    while True:
        ready, _ = waiting.poll()[0]
        if ready in keepers:
            waiting.unregister(ready)
            with suppress(KeyError):
                waiting.unregister(keepers[ready][1])
            _reap(*keepers.pop(ready))
            os.close(ready)
        elif ready != prime.fileno():  # Prime has closed these reports, so nobody follows that keeper.
            waiting.unregister(ready)
            os.kill(next(pid for pid, reports in keepers.values() if reports == ready), signal.SIGKILL)
        else:
            order, descriptors, _, _ = socket.recv_fds(prime, 1, _MOST_PASSED)
            if not order:
                os._exit(0)
            reports, *passed = descriptors
            if pid := _fork(reports, passed):
                keepers[handle := os.pidfd_open(pid)] = pid, reports
                waiting.register(handle, select.POLLIN)
                waiting.register(reports, 0)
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
    _report(reports, pid)
    return pid


def _reap(pid: int, reports: int) -> None:
    _report(reports, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os.close(reports)


def _report(reports: int, what: object) -> None:
    with suppress(BrokenPipeError):
        os.write(reports, f"{what}\n".encode())
