"""Runs `zoo`, and the programs that it starts, in forks of a process that has done their imports.

Importing is most of their time. The processes and their parents are the usual ones, but each holds the modules of all,
and Hermes was loaded with another home. A sandboxed program is always executed, and so is every part of a Zoo that was
given variables of its own.
"""

import atexit
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import time
import traceback
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from types import SimpleNamespace

COMMAND = "prime.cli.main"
# The words of each command that is forked, after `python -P -m`, and the module whose `main` it runs.
_PROGRAMS = {
    "prime": "prime.main",
    "prime.supervision.forkserver": "prime.supervision.forkserver",
    "zoolib.startup souls.hermes.catalog": "souls.hermes.catalog",
}
_PUT_OFF = ("httpcore", "anyio._backends._asyncio", "h11", "socksio", "rich.markdown", "agent.error_classifier")


def run(arguments, environment, input, module=COMMAND):
    """Run `zoo`, or another module, as `subprocess.run` would, with text captured."""
    with ExitStack() as stack:
        files = [stack.enter_context(TemporaryFile("w+")) for _ in range(3)]
        files[0].write(input)
        files[0].seek(0)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                order = json.dumps([module, arguments, environment, os.getcwd()]).encode()
                socket.send_fds(_server(), [order], [file.fileno() for file in (*files, theirs)])
            status = int(ours.recv(16))
        for file in files:
            file.seek(0)
        return subprocess.CompletedProcess(arguments, status, files[1].read(), files[2].read())


def fork_lookups():
    """Have the calling process, too, look models up in a fork."""
    from bridges.model import catalog

    def look_up(command, input, env, **_):
        module, arguments = _program_of(command)
        (done := run(arguments, env, input, module)).check_returncode()
        return done

    catalog.subprocess = SimpleNamespace(run=look_up, SubprocessError=subprocess.SubprocessError)


@cache
def _server():
    from prime.home.furnish import make_hermes_home
    from prime.supervision.launch import hermes_environment

    folder = TemporaryDirectory(prefix="zoo-preloaded-")
    make_hermes_home(template := Path(folder.name, "hermes"))
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        environment = hermes_environment(str(template), str(template))
        server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
    atexit.register(lambda: (ours.close(), server.wait(), folder.cleanup()))
    return ours


def _serve(orders):
    """Fork a command for each order, and tell how it has ended."""
    from select import select

    from prime.sandbox.linux import die_with_parent

    running, server = {}, os.getpid()
    while True:
        for ready in select([orders, *running], [], [])[0]:
            if ready is not orders:
                pid, caller = running.pop(ready)
                with suppress(BrokenPipeError):
                    os.write(caller, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                os.close(ready)
                os.close(caller)
                continue
            order, descriptors, *_ = socket.recv_fds(orders, 1 << 20, 4)
            if not order:
                return
            *streams, caller = descriptors
            if not (pid := os.fork()):
                for standard, descriptor in enumerate(streams):
                    os.dup2(descriptor, standard)
                die_with_parent(server)
                *program, directory = json.loads(order)
                os.chdir(directory)
                _become(*program)
            running[os.pidfd_open(pid)] = pid, caller
            for descriptor in streams:
                os.close(descriptor)


def _become(module, arguments, environment, keep=()):
    """Do what `exec` would, and run a module's `main`."""
    status = 1
    try:
        gc.freeze()  # Or an old object might close a new descriptor of the same number.
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # As Python does when it starts.
            signal.signal(number, signal.SIG_IGN)
        for low, high in zip([2, *keep], [*keep, 2**31 - 1], strict=True):
            os.closerange(low + 1, high)
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
        sys.stdout, sys.stderr = (open(number, "w", 1, closefd=False) for number in (1, 2))  # noqa: SIM115
        sys.argv[1:] = arguments
        os.environ.clear()
        os.environ.update(environment)
        time.tzset()
        sys.modules[module].main()
        status = 0
    except SystemExit as end:
        if isinstance(end.code, int | None):
            status = end.code or 0
        else:
            print(end.code, file=sys.stderr)
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)


def _program_of(command):
    """Give the module and the arguments of a command, if it is one that is forked."""
    for words, module in _PROGRAMS.items():
        start = [sys.executable, "-P", "-m", *words.split()]
        if list(command[: len(start)]) == start:
            return module, list(command[len(start) :])
    return None


def _fork_in_place_of_exec():
    execute, start = os.execve, subprocess.Popen.__init__

    def execve(path, command, environment):
        if program := _program_of(command):
            _become(*program, environment)
        execute(path, command, environment)

    def popen(self, command, *more, **options):
        if (program := _program_of(command)) and not options.get("preexec_fn"):
            options["preexec_fn"] = partial(_become, *program, options["env"], sorted(options.get("pass_fds", ())))
        start(self, command, *more, **options)

    os.execve, subprocess.Popen.__init__ = execve, popen


def _load_hermes():
    """Do the fork server's work once for all, and mount each soul's home also where this Hermes looks for it."""
    from prime.runs import helper
    from prime.sandbox.spec import Bind
    from prime.supervision import forkserver, member
    from souls.hermes import seams
    from souls.hermes.preload import preload

    preload()
    from souls.hermes.rehearsal import rehearse

    rehearse()
    seams.moved = list(seams.moved()).__iter__  # The doctor parses Hermes' source for it.
    forkserver._Supervisor._preload = lambda self: None
    usual_spec, template = member.soul_spec, os.environ["HERMES_HOME"]

    def soul_spec(home, roots, name, hermes_home, *more):
        spec = usual_spec(home, roots, name, hermes_home, *more)
        spec.binds.append(Bind(str(hermes_home), template))
        return spec

    member.soul_spec = helper.soul_spec = soul_spec


def _load_programs():
    """Import the programs and all that they put off, and build what pydantic builds on first use."""
    from importlib import import_module
    from pkgutil import walk_packages

    from pydantic import BaseModel

    import prime
    from bridges.declare import capabilities

    own = [found.name for found in walk_packages(prime.__path__, "prime.")]
    for module in (*own, *_PROGRAMS.values(), *_PUT_OFF):
        import_module(module)
    models = [BaseModel]
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith(("prime.", "bridges.", "bus.")):
            model.model_rebuild(raise_errors=False)
    for capability in capabilities().values():
        assert all(method.schema for method in capability.methods().values())


if __name__ == "__main__":
    from zoolib.startup import importing

    with importing():
        _load_hermes()
        _load_programs()
    _fork_in_place_of_exec()
    _serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
