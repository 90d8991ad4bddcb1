"""The status of a Zoo whose Prime cannot speak for itself."""

import json
from contextlib import suppress
from typing import Any

from prime.home import Home


def last_status(home: Home) -> dict[str, Any]:
    """What Prime wrote last, or the least that has the same shape."""
    status = {"running": False, "healthy": False, "paused": False, "sandbox": None, "updated": None}
    with suppress(OSError, ValueError):
        return dict(json.loads(home.last_status.read_text()))
    return status | {"prime": {"pid": None, "supervisor_pid": None}, "alerts": [], "souls": []}


def stopped(status: dict[str, Any]) -> dict[str, Any]:
    return status | {
        "running": False,
        "healthy": False,
        "prime": status["prime"] | {"pid": None, "supervisor_pid": None},
        "souls": [soul | {"state": "stopped", "pid": None} for soul in status["souls"]],
    }


def unanswered(status: dict[str, Any], supervisor: int, prime: int | None) -> dict[str, Any]:
    what = "does not answer" if prime else "is not running"
    text = f"Prime {what}, so this is its last report. supervisord restarts it; see `zoo logs`."
    return _troubled(status, supervisor, prime, "prime", text)


def waiting(status: dict[str, Any], supervisor: int, why: str) -> dict[str, Any]:
    return _troubled(status, supervisor, None, "disk", why)


def _troubled(status: dict[str, Any], supervisor: int, prime: int | None, cause: str, text: str) -> dict[str, Any]:
    others = [alert for alert in status["alerts"] if alert["cause"] != cause]
    return (status if prime else stopped(status)) | {
        "running": True,
        "healthy": False,
        "prime": status["prime"] | {"pid": prime, "supervisor_pid": supervisor},
        "alerts": [{"cause": cause, "soul": None, "text": text, "fault": True, "since": None}, *others],
    }
