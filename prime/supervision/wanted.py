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
        self._home = home
        self._begun = kept_across_restarts and kept_across_restarts / "begun"
        self._is_noted = bool(self._begun and self._begun.exists())

    def require(self) -> None:
        """Note that the Zoo is wanted, or raise if that has been noted and withdrawn."""
        run = self._home.run
        if not self._is_noted:
            with suppress(OSError):  # The home's disk is full, or not there yet. The next call tries again.
                self._home.root.mkdir(0o700, parents=True, exist_ok=True)
                run.mkdir(0o700, exist_ok=True)
                (run / _FILE).touch(0o600)
                self._is_noted = True
                if self._begun:
                    self._begun.touch()
        elif run.is_dir() and not (run / _FILE).exists():
            raise Withdrawn

    def finish(self) -> None:
        """Note a clean end, after which systemd starts the Zoo only when it is told to."""
        if self._begun:
            self._begun.unlink(missing_ok=True)


def withdraw(home: Home) -> None:
    (home.run / _FILE).unlink(missing_ok=True)
