"""Starts and stops supervisord, and with it the Zoo."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bridges.host.paths import Home, Roots
from prime.home import installed, locks
from prime.home.furnish import make_hermes_home
from prime.sandbox import cgroups
from prime.sandbox.linux import die_with_parent
from prime.supervision.config import write_config
from zoolib.folder import Folder

STOP_SECONDS = 15


@contextmanager
def exclusively(home: Home) -> Iterator[None]:
    """Hold the lock by which commands that start or stop a Zoo take turns."""
    home.root.mkdir(0o700, parents=True, exist_ok=True)
    home.run.mkdir(0o700, exist_ok=True)
    with locks.turn(home.run / "up.lock"):
        yield


def hermes_environment(hermes_home: str, scratch: str) -> dict[str, str]:
    """Give all that a soul inherits. The fork server starts with it too, since a fork remembers the original."""
    return {
        "HERMES_HOME": hermes_home,
        "HOME": scratch,
        "TMPDIR": scratch,
        "PATH": "/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        "MALLOC_ARENA_MAX": "2",
        "HERMES_SKIP_SSL_GUARD": "1",  # A soul speaks no TLS.
        "HERMES_STREAM_RETRIES": "0",  # Prime owns retries and timeouts.
        "HERMES_STREAM_STALE_TIMEOUT": "86400",
    }


def start(home: Home, roots: Roots, *, sandboxed: bool, keep_awake: bool, tied: bool) -> subprocess.Popen[bytes]:
    """Start supervisord, and with it Prime. With `tied`, the Zoo ends when this process does."""
    cgroups.claim()
    make_hermes_home(template := home.run / "hermes")
    (home.run / "logs").unlink(missing_ok=True)
    (home.run / "logs").symlink_to(roots.logs)
    home.start_error.unlink(missing_ok=True)
    write_config(home.run, {})
    installed.record(home)
    Folder(home.run, 0o600).write("mode.json", json.dumps({"sandboxed": sandboxed, "all": keep_awake}).encode())
    with open(os.memfd_create("environment"), "w") as handover, (home.run / "boot.log").open("wb") as boot_log:
        json.dump(os.environ | {"ZOO_HOME": str(home.root), "PYTHONUNBUFFERED": "1"}, handover)
        handover.flush()
        environment = hermes_environment(str(template), str(template))
        environment |= {"ZOO_PYTHON": sys.executable, "ZOO_ENVIRONMENT": str(handover.fileno())}
        environment["PYTHONUSERBASE"] = os.environ.get("PYTHONUSERBASE", os.path.expanduser("~/.local"))
        flags = [] if sandboxed else ["--no-sandbox"]
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "prime.supervision.forkserver", *flags],
            cwd=home.run,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=boot_log,
            stderr=boot_log,
            pass_fds=[handover.fileno()],
            start_new_session=True,
            preexec_fn=partial(die_with_parent, os.getpid()) if tied else None,  # noqa: PLW1509 - No threads yet.
        )


def stop(home: Home) -> bool:
    """Stop the Zoo with SIGTERM, and then SIGKILL. Give False if none was running."""
    pid = locks.supervisor_pid(home)
    if pid is None:
        return False
    locks.end(pid, (signal.SIGTERM, signal.SIGKILL), STOP_SECONDS)
    return True
