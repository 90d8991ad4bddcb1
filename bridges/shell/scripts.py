"""Turns the script of a job into a command. The operator wrote both, and no soul can change either."""

import shlex
from pathlib import Path, PurePosixPath

from bridges.host.sandboxes import WORK, Mount
from bridges.shell.homes import HOME
from bridges.shell.messages import Command

FOLDER = "scripts"  # In a soul's folder.
PLACE = "/scripts"  # Where commands find it.
SECONDS = 3600
_ERRORS = "/tmp/script-errors"


def mount(soul_folder: Path) -> Mount:
    return Mount(soul_folder, PLACE, beneath=FOLDER)


def command(script: str, workdir: str) -> Command:
    """Run a script as Hermes does: by bash or by Python, and with its stderr shown only if it fails."""
    path = PurePosixPath(PLACE, script)
    line = shlex.join(["bash" if path.suffix.lower() in (".sh", ".bash") else "python3", str(path)])
    return Command(
        command=f'mkdir -p "$HERMES_HOME"; {line} 2>{_ERRORS} || (status=$?; cat {_ERRORS}; exit $status)',
        seconds=SECONDS,
        workdir=f"{WORK}/{workdir}" if workdir else str(path.parent),
        env={"HERMES_HOME": f"{HOME}/.hermes"},  # Scripts keep their state there from one run to the next.
    )
