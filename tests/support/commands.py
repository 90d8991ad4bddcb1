"""Runs `zoo` in a fork of a process that has done its slow imports, which are most of a command's time."""

import atexit
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import cache
from tempfile import TemporaryFile


def run(arguments, environment, input):
    """As `subprocess.run` would, with text captured."""
    with ExitStack() as stack:
        files = [stack.enter_context(TemporaryFile("w+")) for _ in range(3)]
        files[0].write(input)
        files[0].seek(0)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                order = json.dumps([arguments, environment, os.getcwd()]).encode()
                socket.send_fds(_server(), [order], [file.fileno() for file in (*files, theirs)])
            status = int(ours.recv(16))
        for file in files:
            file.seek(0)
        return subprocess.CompletedProcess(arguments, status, files[1].read(), files[2].read())


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        server = subprocess.Popen(command, env={}, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
    atexit.register(lambda: (ours.close(), server.wait()))
    return ours


def _next_command(orders):
    """Returns only in a new process, which is to be the command."""
    while (received := socket.recv_fds(orders, 1 << 20, 4))[0]:
        order, descriptors, *_ = received
        if not os.fork():
            orders.close()
            if command := os.fork():
                os.write(descriptors[3], b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
                os._exit(0)
            for standard, descriptor in enumerate(descriptors[:3]):
                os.dup2(descriptor, standard)
            os.closerange(3, 2**31 - 1)
            return json.loads(order)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
    os._exit(0)


if __name__ == "__main__":
    from zoolib.discovery import modules_of
    from zoolib.startup import importing

    with importing():
        from prime.cli import commands
        from prime.cli.main import main
        from prime.history import runs, tasks  # noqa: F401
        from prime.home import setup  # noqa: F401
        from prime.settings import edit, schema  # noqa: F401

        list(modules_of(commands))
        schema.SoulSettings.model_rebuild()
        schema.Settings.model_rebuild()

    sys.argv[1:], environment, directory = _next_command(socket.socket(fileno=int(sys.argv[1])))
    os.environ.update(environment)
    os.chdir(directory)
    time.tzset()
    main()
