"""The log of signals."""

from typing import TypedDict

from bus.log import SignalLog
from bus.signal_json import SignalJson
from prime.dashboard.routing import Number, Reader, Routes, Words

routes = Routes()


class LoggedSignal(SignalJson):
    seq: int
    received: float


class SignalPage(TypedDict):
    signals: list[LoggedSignal]
    latest: int


@routes.query
def signals(
    zoo: Reader,
    type: Words | None = None,
    soul: Words | None = None,
    thread: Words | None = None,
    text: Words | None = None,
    verified: bool | None = None,
    after: Number | None = None,
    before: Number | None = None,
) -> SignalPage:
    """Search the signals, newest first.

    `latest` is the next call's `after`, so that a live search reads each signal once.
    """
    log, latest = SignalLog(zoo.db), zoo.db.value("SELECT max(seq) FROM signals") or 0
    terms = {
        "type = ?": type,
        "? IN (sender, recipient)": soul,
        "thread = ?": thread and log.thread_named(thread),
        r"data LIKE ? ESCAPE '\'": _containing(text),
        "(event IS NOT NULL) = ?": verified,
        "seq > ?": after,
        "seq < ?": before or latest + 1,
    }
    rows = zoo.newest("signals", "seq, id, received", "seq", terms)
    found: list[LoggedSignal] = [
        {**signal.as_json(), "seq": row["seq"], "received": row["received"], "event": None}
        for row in rows
        if (signal := log.get(row["id"]))
    ]
    return {"signals": found, "latest": latest}


def _containing(text: str | None) -> str | None:
    """Make a pattern for LIKE that finds `text` inside a JSON string."""
    if not text:
        return None
    in_json = text.replace("\\", "\\\\").replace('"', '\\"')
    return "%" + "".join(f"\\{letter}" if letter in "\\%_" else letter for letter in in_json) + "%"
