"""Has Prime make the home ready for `zoo up`, since validating the settings takes most of Prime's own imports.

They speak through one file, which is empty while the work is still to do.
"""

import json
import os
import signal
from collections.abc import Callable
from pathlib import Path

from bridges.host.paths import Home, Roots
from prime.home import disks
from prime.home.locks import supervisor_pid
from prime.settings.paths import quick_roots, read_settings
from zoolib.errors import ZooError, error_of
from zoolib.folder import Folder


def request(home: Home, say: Callable[[str], None]) -> Roots:
    """Make only what supervisord needs, which is the folder of the logs, and leave the rest to Prime."""
    roots = quick_roots(home)
    if read_settings(home) and (roots.logs == home.root / "logs" or os.path.isdir(roots.logs)):
        disks.require(home, roots)
        disks.require_open(roots)
        roots.logs.mkdir(0o700, exist_ok=True)
    else:  # The settings are yet to be written, or name a folder that must not be made before they are validated.
        roots = _initialise(home, say)
    _write(home, "")
    return roots


def carry_out(home: Home) -> None:
    """Initialise the home, unless this Prime is only restarting. If that fails, the whole Zoo ends."""
    if _read(home) != "":
        return
    said: list[str] = []
    try:
        _initialise(home, said.append)
    except (ZooError, OSError) as error:
        try:
            _write(home, json.dumps([said, (error.kind if isinstance(error, ZooError) else "failed", str(error))]))
        finally:
            if pid := supervisor_pid(home):
                os.kill(pid, signal.SIGTERM)
        raise
    _write(home, json.dumps([said, None]))


def report(home: Home, say: Callable[[str], None]) -> None:
    """Say what Prime has made, and raise what kept it from that."""
    said, failure = json.loads(_read(home) or "[[], null]")
    for line in said:
        say(line)
    if failure:
        raise error_of(*failure)


def _initialise(home: Home, say: Callable[[str], None]) -> Roots:
    from prime.home.setup import initialise  # The slow import.

    return initialise(home, say).paths.under(home)


def _file(home: Home) -> Path:
    return home.run / "first-start.json"


def _read(home: Home) -> str | None:
    return _file(home).read_text() if _file(home).exists() else None


def _write(home: Home, text: str) -> None:
    Folder(home.run, 0o600).write(_file(home).name, text.encode(), sync=False)
