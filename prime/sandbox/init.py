"""The entry point of a program's sandbox: confines itself, starts the program, and reaps as pid 1.

Given no program, it starts those that Prime asks for.
It is executed afresh, so it has none of Prime's memory. When it exits, the kernel ends all that is left inside.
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


def main(parent: str, handover: str) -> NoReturn:
    linux.die_with_parent(int(parent))
    with open(int(handover)) as file:
        command, spec = json.load(file)
    try:
        os.nice(10)
        Path("/proc/self/oom_score_adj").write_text("1000")
        confine(Spec.from_json(spec))
        linux.prctl(linux.SET_DUMPABLE, 0)  # Our /proc/1/exe lies outside the sandbox.
    except (OSError, ZooError) as error:
        _give_up(f"the sandbox could not be made: {error}", NO_SANDBOX)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not command:
        serve()
    if program := os.fork():
        _reap(program)
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        _give_up(f"{command[0]} cannot be run in the sandbox: {error}", NO_PROGRAM)


def _reap(program: int) -> NoReturn:
    while (ended := os.wait())[0] != program:
        pass
    os._exit(status_of(ended[1]))


def _give_up(why: str, status: int) -> NoReturn:
    print(why, file=sys.stderr, flush=True)
    os._exit(status)
