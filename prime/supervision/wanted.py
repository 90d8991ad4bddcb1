"""Lets `zoo down` end a Zoo that is not running just now: one that waits for a disk, or that systemd will restart.

`zoo up --foreground` makes a file in the home, and `zoo down` removes it, which needs no room on the disk. A second
file, in a folder that systemd keeps only across restarts, tells a restart from a start that somebody asked for.
"""

from contextlib import suppress
from pathlib import Path

from bridges.host.paths import Home

_FILE = "wanted"


class Withdrawn(Exception):
    """The operator has run `zoo down` since this start was asked for."""


class Wanted:
    def __init__(self, home: Home, kept_across_restarts: Path | None) -> None:
        self._file: Path | None = None
        self._begun = kept_across_restarts and kept_across_restarts / "begun"
        with suppress(OSError):  # A full disk is waited for all the same.
            if not (self._begun and self._begun.exists()):
                home.root.mkdir(0o700, parents=True, exist_ok=True)
                home.run.mkdir(0o700, exist_ok=True)
                (home.run / _FILE).touch(0o600)
                if self._begun:
                    self._begun.touch()
            self._file = home.run / _FILE

    def require(self) -> None:
        if self._file and self._file.parent.is_dir() and not self._file.exists():
            raise Withdrawn

    def finish(self) -> None:
        """Note a clean end, after which systemd starts the Zoo only when it is told to."""
        if self._begun:
            self._begun.unlink(missing_ok=True)


def withdraw(home: Home) -> None:
    (home.run / _FILE).unlink(missing_ok=True)
