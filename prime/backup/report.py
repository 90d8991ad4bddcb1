"""How the last backups went: a stamp for each success, and an alert for each failure."""

import logging
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, get_args

from bridges.host.alerts import Alerts
from bridges.host.events import Events
from bridges.host.paths import Home
from prime.home import losses
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import ZooError

Kind = Literal["file", "git"]
LEFT_OUT_ALERT = "left-out:"
ALERT_SECONDS = 86400  # Each retry renews it. One that nobody tries again must not leave the Zoo unhealthy for good.


def last_success(home: Home, kind: Kind) -> float | None:
    with suppress(OSError):
        return _stamp(home, kind).stat().st_mtime
    return None


def stamp_success(home: Home, kind: Kind) -> None:
    """Note the time of a success.

    The note lies outside the database, or each backup would be a change for the next one to commit.
    """
    with suppress(OSError):
        home.cache.mkdir(0o700, exist_ok=True)
        _stamp(home, kind).touch()


def alert(alerts: Alerts, kind: Kind, error: str | None, warnings: Mapping[str, str] | None = None) -> None:
    """Raise or clear the alert of a failure. A success gives `warnings` about what it left out."""
    if warnings is not None:
        alerts.replace(LEFT_OUT_ALERT, warnings)
    if error is None:
        alerts.clear(f"backup:{kind}")
    else:
        text = f"The {kind} backup failed: {error}. Earlier backups are kept."
        alerts.hold(f"backup:{kind}", text, fault=True, seconds=ALERT_SECONDS)


def alert_while_down(database: Path, kind: Kind, error: str | None, warnings: Mapping[str, str] | None) -> None:
    """Raise or clear the alert in the database of a Zoo that is down.

    The command has said it already, so a database that cannot take the alert is no further failure.
    """
    logging.getLogger(Alerts.__module__).setLevel(logging.ERROR)
    if not losses.is_gone(database):
        with suppress(ZooError, sqlite3.Error), closing(Database(database)) as db:
            alert(Alerts(db, Clock(), Events()), kind, error, warnings)


def forget_failures(db: Database) -> None:
    """Clear the alerts of failed backups from a restored database. A backup is taken before its success clears them."""
    alerts = Alerts(db, Clock(), Events())
    for kind in get_args(Kind):
        alert(alerts, kind, None)


def _stamp(home: Home, kind: Kind) -> Path:
    return home.cache / f"last-{kind}-backup"
