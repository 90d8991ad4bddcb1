"""The entry point of a program's sandbox: confines itself, starts the program, and reaps as pid 1.

Given no program, it starts those that Prime asks for.
It is executed afresh, so it has none of Prime's memory. When it exits, the kernel ends all that is left inside.
"""

import json
import os
import signal
from pathlib import Path
from typing import NoReturn

from prime.sandbox import linux
from prime.sandbox.confine import confine
from prime.sandbox.spawner import NO_SANDBOX, execute, give_up, serve, status_of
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
        give_up(f"the sandbox could not be made: {error}", NO_SANDBOX)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not command:
        serve()
    if program := os.fork():
        _reap(program)
    execute(command, dict(os.environ))


def _reap(program: int) -> NoReturn:
    while (ended := os.wait())[0] != program:
        pass
    os._exit(status_of(ended[1]))
