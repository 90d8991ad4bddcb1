"""Pid 1 of a sandbox that stays open: starts and signals programs as Prime asks, and tells how each ended.

Its standard input is a socket to Prime. Nothing inside can reach that, or signal or trace pid 1.
A request is one JSON packet. One to start a program comes with a file that describes it, and with its descriptors.
"""

import fcntl
import json
import os
import select
import signal
import socket
import sys
import termios
from contextlib import suppress
from typing import NoReturn

NO_SANDBOX, NO_PROGRAM = 125, 127  # As env(1) and the shells have it.
PACKET_BYTES = 256
MAX_PASSED = 16
_ABOVE_ALL = 200  # No program is given a descriptor with so high a number.


def serve() -> NoReturn:
    prime, running = socket.socket(fileno=0), dict[int, int]()  # The id that Prime gave each pid.
    sessions: dict[int, int] = {}
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    prime.send(b"{}")
    while True:
        ready = select.select([0, woken], [], [])[0]
        if woken in ready:
            os.read(woken, 4096)
            with suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] in running:
                        prime.send(json.dumps({"id": running.pop(ended[0]), "status": status_of(ended[1])}).encode())
        if 0 in ready:
            packet, passed, _, _ = socket.recv_fds(prime, PACKET_BYTES, MAX_PASSED)
            if not packet:
                os._exit(0)
            request = json.loads(packet)
            if "signal" in request:
                _signal_session(sessions[request["id"]], request["signal"])
            else:
                sessions[request["id"]] = pid = os.fork() or _become(passed)
                running[pid] = request["id"]
            for descriptor in passed:
                os.close(descriptor)


def status_of(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def execute(command: list[str], environment: dict[str, str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and that would be inherited.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        give_up(f"{command[0]} cannot be run in the sandbox: {error}", NO_PROGRAM)


def give_up(why: str, status: int) -> NoReturn:
    print(why, file=sys.stderr, flush=True)
    os._exit(status)


def _become(passed: list[int]) -> NoReturn:
    """Turn this fork into the program, as the leader of a session of its own."""
    try:
        os.setsid()
        with open(passed[0], "rb") as file:
            command, environment, numbers = json.load(file)
        moved = [fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _ABOVE_ALL) for descriptor in passed[1:]]
        os.closerange(0, _ABOVE_ALL)
        for descriptor, number in zip(moved, numbers, strict=True):
            os.dup2(descriptor, number)
        if os.isatty(0):
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        execute(command, dict(os.environ) if environment is None else environment)
    finally:
        os._exit(NO_PROGRAM)


def _signal_session(session: int, number: int) -> None:
    with suppress(OSError):
        os.killpg(session, number)  # All at once, so that none forks meanwhile.
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError):
            if os.getpgid(pid) != session and session in (pid, os.getsid(pid)):
                os.kill(pid, number)
