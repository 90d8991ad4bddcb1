"""The entry point of a program's sandbox: confines itself, starts the program, and reaps as pid 1.

Given no program, it starts those that Prime asks for.
It is a fork of the launcher, so it has none of Prime's memory. When it exits, the kernel ends all that is inside.
"""

import json
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from prime.sandbox import linux
from prime.sandbox.confine import confine
from prime.sandbox.spawner import IGNORED_BY_PYTHON, NO_PROGRAM, NO_SANDBOX, serve, status_of
from prime.sandbox.spec import Spec
from zoolib.errors import ZooError


def main(parent: int, stdin: int, stdout: int, stderr: int, handover: int, listen_for: int | None = None) -> NoReturn:
    """`handover` is a file with the command, its `Spec`, and whether to enforce that."""
    linux.die_with_parent(parent)
    os.setsid()
    for number, descriptor in enumerate((stdin, stdout, stderr)):
        os.dup2(descriptor, number)
    with open(handover) as file:
        command, described, is_enforced = json.load(file)
    spec = Spec.from_json(described)
    _close_all_but(listen_for)
    if not is_enforced:
        os.chdir("/")
        _execute(command, spec.environment)
    try:
        os.nice(10)
        Path("/proc/self/oom_score_adj").write_text("1000")
        confine(spec, listen_for)
        linux.prctl(linux.SET_DUMPABLE, 0)  # Our /proc/1/exe lies outside the sandbox.
    except (OSError, ZooError) as error:
        _give_up(f"the sandbox could not be made: {error}", NO_SANDBOX)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not command:
        serve()
    if program := os.fork():
        _reap(program)
    _execute(command, spec.environment)


def _close_all_but(kept: int | None) -> None:
    """Close what the launcher holds for this sandbox and for others, but for the standard streams."""
    os.closerange(3, kept or 3)
    os.closerange((kept or 2) + 1, 2**31 - 1)


def _execute(command: list[str], environment: dict[str, str]) -> NoReturn:
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        _give_up(f"{command[0]} cannot be run in the sandbox: {error}", NO_PROGRAM)


def _reap(program: int) -> NoReturn:
    while (ended := os.wait())[0] != program:
        pass
    os._exit(status_of(ended[1]))


def _give_up(why: str, status: int) -> NoReturn:
    print(why, file=sys.stderr, flush=True)
    os._exit(status)
