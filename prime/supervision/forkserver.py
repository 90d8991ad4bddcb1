"""supervisord with Hermes preloaded. Souls are forks of this process, so it never holds a secret.

It runs in `run/` with an environment of our own making. The operator's environment waits for Prime in a
memory file that this process keeps open and never reads.
"""

import json
import os
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from supervisor.options import ServerOptions
from supervisor.poller import PollPoller
from supervisor.states import STOPPED_STATES, ProcessStates, SupervisorStates
from supervisor.supervisord import Supervisor, asyncore

from prime.home import locks
from prime.sandbox import linux
from prime.sandbox.confine import confine
from prime.sandbox.spec import Spec
from prime.supervision import config
from prime.supervision.logs import survive_a_full_disk
from prime.supervision.watchdog import PULSE_FILE, STALE_SECONDS, Watchdog
from zoolib.clock import Clock, until_tick
from zoolib.startup import importing

LOG_BYTES_A_SECOND = 1 << 20
LEAST_READ = 4096  # What a smaller read counts as.


class _Poller(PollPoller):  # type: ignore[misc]
    """Polls for supervisord, waking on signals and metering each pipe.

    The stock loop sleeps through signals, and for a second between the steps of starting and stopping. It also copies
    output as fast as it comes. Here a pipe that has had its share of this second is left to fill up.
    """

    def __init__(self, options: "_Options") -> None:
        super().__init__(options)
        self.started = False
        self.unmetered: set[int] = set()
        self._second, self._read = 0, Counter[int]()
        self._alarm, ringer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(ringer, warn_on_full_buffer=False)
        self.register_readable(self._alarm)

    def charge(self, pipe: int, size: int) -> None:
        self._read[pipe] += max(size, LEAST_READ)

    def poll(self, timeout: float) -> tuple[list[int], list[int]]:
        relaxed = self.started and self.options.mood == SupervisorStates.RUNNING
        if self._second != (second := int(time.monotonic())):
            self._second, self._read = second, Counter()
        for pipe, size in self._read.items():
            if size >= LOG_BYTES_A_SECOND and pipe in self.readables and pipe not in self.unmetered:
                self.unregister_readable(pipe)  # The loop registers it again in each turn.
        readable, writable = super().poll(min(timeout, until_tick()) if relaxed else 0.002)
        if self._alarm in readable:
            os.read(self._alarm, 1)  # The loop handles one signal in each turn.
            readable.remove(self._alarm)
        return readable, writable


class _Options(ServerOptions):  # type: ignore[misc]
    def __init__(self, sandboxed: bool) -> None:
        super().__init__()
        self.sandboxed = sandboxed
        self.server = os.getpid()
        self.poller = _Poller(self)

    def readfd(self, pipe: int) -> bytes:
        data: bytes = super().readfd(pipe)
        self.poller.charge(pipe, len(data))
        return data

    def execve(self, filename: str, argv: list[str], environment: dict[str, str]) -> None:
        """Become the program, or a soul. It runs in the child, after the fork."""
        signal.set_wakeup_fd(-1)
        for name in ("SIGTERM", "SIGINT", "SIGQUIT", "SIGHUP", "SIGCHLD", "SIGUSR2"):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
        os.closerange(3, 2**31 - 1)
        linux.die_with_parent(self.server)
        if config.SOUL_MODULE in argv:
            self._become_soul(filename, argv)
        if config.PRIME_MODULE in argv:
            operators = Path(f"/proc/{self.server}/fd/{environment['ZOO_ENVIRONMENT']}").read_text()
            os.execve(filename, argv, json.loads(operators))
        os.execve(filename, argv, environment)

    def _become_soul(self, filename: str, argv: list[str]) -> None:
        name = argv[-1]
        spec = Spec.from_json(Path("launch", f"{name}.json").read_text())
        os.nice(5)  # However busy the souls are, Prime gets its turn.
        if not self.sandboxed:
            os.chdir(spec.directory)
            os.execve(filename, argv, spec.environment)
        Path("/proc/self/oom_score_adj").write_text("500")
        confine(spec)
        from souls.main import main

        main(name)


class _Supervisor(Supervisor):  # type: ignore[misc]
    def __init__(self, options: _Options) -> None:
        super().__init__(options)
        self._clock, self._watchdog = Clock(), Watchdog()

    def tick(self, now: float | None = None) -> None:
        super().tick(now)
        if not self.options.poller.started:  # Prime has just been spawned, and starts up meanwhile.
            self.options.poller.started = True
            self._preload()
        if self.options.mood == SupervisorStates.RUNNING:
            self._mind(self.process_groups["prime"].processes["prime"])

    def _preload(self) -> None:
        if self.options.sandboxed:
            with importing():
                from souls.hermes.preload import preload

                preload()
                from souls.hermes.rehearsal import rehearse

                rehearse()

    def _mind(self, prime: Any) -> None:
        self.options.poller.unmetered = set(prime.dispatchers)  # A full pipe would stop Prime's event loop.
        if prime.get_state() == ProcessStates.STOPPED:  # By the operator, with supervisorctl.
            return
        pulse, stale = 0, STALE_SECONDS
        with suppress(OSError, ValueError), open(PULSE_FILE, "rb", buffering=0) as file:
            pulse = os.fstat(file.fileno()).st_mtime_ns
            stale = float(file.read(32))
        match self._watchdog.step(prime.get_state() not in STOPPED_STATES, pulse, self._clock.steady(), stale):
            case "start":
                prime.spawn()
            case "kill":
                self.options.logger.warn("Prime's heartbeat is stale; killing it")
                prime.signal(signal.SIGKILL)


def main() -> None:
    if locks.acquire(Path(locks.SUPERVISOR)) is None:
        sys.exit("another Zoo is running in this home")
    Path(config.SOCKET).unlink(missing_ok=True)
    survive_a_full_disk()
    options = _Options(sandboxed="--no-sandbox" not in sys.argv)
    options.realize(["-c", config.FILE], doc=__doc__)
    options.first, options.test = True, False
    with suppress(asyncore.ExitNow):
        _Supervisor(options).main()
    os._exit(0)  # Tearing down the preloaded modules would take longer than the whole shutdown.


if __name__ == "__main__":
    main()
