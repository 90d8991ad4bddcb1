"""Stays beside a Zoo for `zoo up --foreground`, and vouches for it to systemd."""

import asyncio
import os
import select
import signal
import subprocess
import xmlrpc.client
from contextlib import suppress

from bridges.host.paths import Home
from prime.supervision.notify import Notifier
from prime.supervision.rpc import Supervisord
from prime.supervision.watchdog import PULSE_FILE


def attend(home: Home, server: "subprocess.Popen[bytes]", notifier: Notifier) -> int:
    """Wait until the Zoo has ended, and give the exit status.

    The watchdog is fed only while Prime's loop turns and supervisord answers.
    """

    def stop(*_: object) -> None:
        notifier.stopping()
        server.terminate()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, stop)
    notifier.ready(f"The Zoo in {home.root} is up.")
    last, ended = None, os.pidfd_open(server.pid)
    while True:
        if select.select([ended], [], [], notifier.interval)[0]:
            return int(server.wait() != 0)
        with suppress(OSError, xmlrpc.client.Fault):  # A timeout, and the answer that it is shutting down.
            before, last = last, (home.run / PULSE_FILE).stat().st_mtime_ns
            if last != before:
                asyncio.run(asyncio.wait_for(Supervisord(home.run).call("getState"), 5))
                notifier.alive()
