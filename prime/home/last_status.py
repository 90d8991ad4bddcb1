"""The status of a Zoo whose Prime cannot speak for itself."""

import json
from contextlib import suppress
from typing import cast

from bridges.host.paths import Home
from bridges.host.status import Status


def last_status(home: Home) -> Status:
    """Read the status that Prime wrote last, or give the least that has the same shape."""
    with suppress(OSError, ValueError):
        return cast(Status, json.loads(home.last_status.read_text()))
    return {
        "running": False,
        "healthy": False,
        "paused": False,
        "sandbox": None,
        "updated": None,
        "prime": {"pid": None, "supervisor_pid": None, "npub": None},
        "alerts": [],
        "souls": [],
    }


def stopped(status: Status) -> Status:
    return status | {
        "running": False,
        "healthy": False,
        "prime": status["prime"] | {"pid": None, "supervisor_pid": None},
        "souls": [soul | {"state": "stopped", "pid": None, "next_run": None} for soul in status["souls"]],
    }


def unanswered(status: Status, supervisor: int, prime: int | None) -> Status:
    what = "does not answer" if prime else "is not running"
    text = f"Prime {what}, so this is its last report. supervisord restarts it; see `zoo logs`."
    return _troubled(status, supervisor, prime, "prime", text)


def waiting(status: Status, supervisor: int, why: str) -> Status:
    return _troubled(status, supervisor, None, "disk", why)


def _troubled(status: Status, supervisor: int, prime: int | None, cause: str, text: str) -> Status:
    others = [alert for alert in status["alerts"] if alert["cause"] != cause]
    return (status if prime else stopped(status)) | {
        "running": True,
        "healthy": False,
        "prime": status["prime"] | {"pid": prime, "supervisor_pid": supervisor},
        "alerts": [{"cause": cause, "soul": None, "text": text, "fault": True, "since": None}, *others],
    }
