"""The logs that supervisord keeps for Prime and for each soul."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import click

from bridges.host.paths import Home
from prime.cli.decorators import command, json_option
from prime.cli.home import roots_of, soul_named
from prime.cli.output import say, show, show_json

_TAIL_BYTES = 4 << 20


@command("zoo logs", "zoo logs scribe -f", "zoo logs supervisord")
@click.argument("soul", default="prime")
@click.option("-n", "--limit", type=click.IntRange(0), default=100, show_default=True, help="How many lines.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines.")
@json_option
def logs(home: Home, soul: str, limit: int, follow: bool, as_json: bool) -> None:
    """Show the end of a soul's log, or of Prime's."""
    folder, soul = roots_of(home).logs, soul.lower()
    is_program = soul == "prime" or ("/" not in soul and os.path.exists(folder / f"{soul}.log"))
    name = soul if is_program else soul_named(home, soul)
    printed = False
    for line in _lines(folder / f"{name}.log", limit, follow):
        if as_json:
            show_json({"soul": name, "line": line})
        else:
            show(line)
        printed = True
    if not printed:
        say(f"{name} has logged nothing yet.")


def _lines(path: Path, limit: int, follow: bool) -> Iterator[str]:
    """Yield a log's last lines, and perhaps its new ones.

    It follows the name, not the file, and so carries on across a rotation.
    """
    inode, position, is_first = 0, 0, True
    while is_first or follow:
        if path.exists():
            with path.open("rb") as file:
                info = os.fstat(file.fileno())
                if info.st_ino != inode or info.st_size < position:
                    inode, position = info.st_ino, max(0, info.st_size - _TAIL_BYTES)
                file.seek(position)
                whole = b"".join(file.read(_TAIL_BYTES).rpartition(b"\n")[:2])
            position += len(whole)
            lines = whole.decode(errors="replace").split("\n")[:-1]
            yield from lines[max(0, len(lines) - limit) :] if is_first else lines
        is_first = False
        if follow:
            time.sleep(0.2)
