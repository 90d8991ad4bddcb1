"""Opens a home's settings, roots and database for a command. Each function imports only what it needs."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from bridges.host.paths import Home, Roots

if TYPE_CHECKING:
    from prime.settings.schema import Settings
    from zoolib.database import Database


def settings_of(home: Home) -> "Settings":
    from prime.settings.load import load

    return load(home)


def initialised(home: Home) -> "Settings":
    """Make the home's folders and keys if it lacks them, and give its settings."""
    from prime.cli.output import say
    from prime.home.setup import initialise
    from prime.supervision.launch import exclusively

    with exclusively(home):
        return initialise(home, say)


def roots_of(home: Home) -> Roots:
    """Find the roots without validating every setting, and so also while some other one is wrong."""
    from prime.settings.paths import quick_roots

    return quick_roots(home)


def present_root(home: Home, name: str) -> Path:
    """Give one root, whose disk must be there, to a command that writes there by other means than a `Folder`."""
    from prime.home import disks

    roots = roots_of(home)
    disks.require(home, roots, ignoring=vars(roots).keys() - {name})
    return Path(getattr(roots, name))


def soul_named(home: Home, given: str) -> str:
    if given.isascii() and given.isalnum() and given.islower() and roots_of(home).hermes_home(given).is_dir():
        return given
    return settings_of(home).soul_named(given)


def database(home: Home, *, follows: bool = False) -> "Database":
    """Open the database read-only, so that history can be read whether Prime is up, down or frozen."""
    from prime.home.losses import require_whole
    from zoolib.database import Database
    from zoolib.errors import NotRunning

    require_whole(roots := roots_of(home))
    path = roots.database
    if not path.exists():
        raise NotRunning(f"no Zoo has run in {home.root} yet; start one with `zoo up`")
    return Database(path, readonly=True, follows=follows)


def database_if_any(home: Home) -> "Database | None":
    from zoolib.errors import NotRunning

    try:
        return database(home)
    except NotRunning:
        return None


def home_of_hermes(named: Path | None = None) -> Path:
    """Give the Hermes home to import from: the named one, or else the one that Hermes itself would use."""
    return (named or Path(os.environ.get("HERMES_HOME") or "~/.hermes")).expanduser()
