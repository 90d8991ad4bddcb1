"""Turns signals into wiki/log.md."""

from typing import Any

from identities.text import one_line, to_json
from souls.work import Work

LOG = "wiki/log.md"
HEADING = "# Log\n\nWhat the fleet has said and done, oldest first.\n\n"


def run(work: Work) -> str:
    if work.call("file_load", path=LOG) is None:
        work.call("file_write", path=LOG, text=HEADING)
    return "The log is open."


def on_signals(work: Work, signals: list[dict[str, Any]]) -> str:
    log = work.call("file_load", path=LOG)
    new = [signal for signal in signals if _mark(signal) not in (log or "")]  # A retried run logs nothing twice.
    work.call("file_append", path=LOG, text=("" if log else HEADING) + "".join(_entry(work, s) for s in new))
    return f"Logged {len(new)}."


def _mark(signal: dict[str, Any]) -> str:
    return f"`{signal['id'][:16]}`"


def _entry(work: Work, signal: dict[str, Any]) -> str:
    sender = signal["from"] + ("" if signal["verified"] else " (unverified)")
    text = one_line(str(signal["data"].get("text") or to_json(signal["data"])), 500)
    return f"- {work.now:%Y-%m-%d %H:%M} **{signal['signal']}** from {sender}: {text} {_mark(signal)}\n"
