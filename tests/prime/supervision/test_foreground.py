import signal
import subprocess
import xmlrpc.client

from prime.supervision import foreground
from prime.supervision.notify import Notifier
from prime.supervision.watchdog import PULSE_FILE


def test_a_zoo_that_goes_down_while_it_is_being_vouched_for_ends_well(new_zoo, monkeypatch):
    async def shutting_down(_, method):
        server.stdin.close()
        raise xmlrpc.client.Fault(6, "SHUTDOWN_STATE")

    new_zoo.home.run.mkdir(parents=True)
    (new_zoo.home.run / PULSE_FILE).touch()
    monkeypatch.setenv("WATCHDOG_USEC", "4000")
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(foreground.Supervisord, "call", shutting_down)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as server:
        assert foreground.attend(new_zoo.home, server, Notifier()) == 0
