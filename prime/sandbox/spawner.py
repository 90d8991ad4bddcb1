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
from contextlib import suppress
from typing import NoReturn

NO_SANDBOX, NO_PROGRAM = 125, 127  # As env(1) and the shells have it.
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)  # A program would inherit that.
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
                if request["id"] in sessions:
                    _signal_session(sessions[request["id"]], request["signal"])
            elif pid := _spawn(passed):
                sessions[request["id"]], running[pid] = pid, request["id"]
            else:
                prime.send(json.dumps({"id": request["id"], "status": NO_PROGRAM}).encode())


def status_of(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def _spawn(passed: list[int]) -> int | None:
    """Start a program as the leader of a session of its own, and close what was passed. A fork would cost far more."""
    moved = [fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _ABOVE_ALL) for descriptor in passed]
    for descriptor in passed:
        os.close(descriptor)
    with open(moved[0], "rb") as file:
        command, environment, numbers = json.load(file)
    given = dict(zip(numbers, moved[1:], strict=True))
    has_terminal = 0 in given and os.isatty(given[0])
    command = ["setsid", "--ctty", *command] if has_terminal else command  # posix_spawn cannot take a terminal.
    actions = [(os.POSIX_SPAWN_CLOSE, number) for number in (0, 1, 2)]
    try:
        return os.posix_spawnp(
            command[0],
            command,
            os.environ if environment is None else environment,
            file_actions=[*actions, *((os.POSIX_SPAWN_DUP2, ours, number) for number, ours in given.items())],
            setsid=not has_terminal,
            setsigdef=IGNORED_BY_PYTHON,
        )
    except (OSError, ValueError) as error:
        with suppress(OSError, KeyError):
            os.write(given[2], f"{command[0]} cannot be run in the sandbox: {error}\n".encode(errors="replace"))
        return None
    finally:
        for descriptor in given.values():
            os.close(descriptor)


def _signal_session(session: int, number: int) -> None:
    with suppress(OSError):
        os.killpg(session, number)  # All at once, so that none forks meanwhile.
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError):
            if os.getpgid(pid) != session and session in (pid, os.getsid(pid)):
                os.kill(pid, number)
