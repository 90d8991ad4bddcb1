"""The log of signals."""

import re
from collections.abc import Mapping
from typing import TypedDict

from bus.log import SignalLog
from bus.signal import TYPES
from bus.signal_json import SignalJson
from prime.dashboard.markdown import Node, to_tree
from prime.dashboard.matching import folded, words_in
from prime.dashboard.routing import Number, Reader, Routes, Words
from zoolib.errors import UsageError
from zoolib.text import to_json
from zoolib.wiki.syntax import Document, words_of

GIST_CHARS = 300
MAX_GIST_SOURCE_CHARS = 1000
# Whether a row shows a word. Each column is tested as it is stored, since joining them takes thrice as long.
# LIKE ignores the case of ASCII, so only other data, and the name that a dropped file claims, go through Python.
_SHOWS = """(iif(length(data) = length(CAST(data AS BLOB)), data, folded(data)) {like}
    OR sender {like} OR recipient {like} OR type IN (SELECT value FROM json_each('{types}') WHERE value {like})
    OR event IS NULL AND folded(sender || ' unverified') {like})"""

routes = Routes()


class LoggedSignal(SignalJson):
    seq: int
    received: float
    gist: str  # The start of its text, with no markup. It is empty if it has no text.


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
    zoo.db.connection.create_function("folded", 1, folded, deterministic=True)
    terms: dict[str, object] = {
        _SHOWS.format(like=rf"LIKE ?{number} ESCAPE '\'", types=to_json(list(TYPES))): _containing(word)
        for number, word in enumerate(words_in(text or ""), 1)
    }
    terms |= {
        "type = ?": type,
        "? IN (sender, recipient)": soul,
        "thread = ?": thread and log.thread_named(thread),
        "(event IS NOT NULL) = ?": verified,
        "seq > ?": after,
        "seq < ?": before or latest + 1,
    }
    rows = zoo.newest("signals", "seq, id, received", "seq", terms)
    found: list[LoggedSignal] = [
        {**signal.as_json(), "seq": row["seq"], "received": row["received"], "event": None, "gist": _gist(signal.data)}
        for row in rows
        if (signal := log.get(row["id"]))
    ]
    return {"signals": found, "latest": latest}


@routes.query
def signal_fields(zoo: Reader, id: Words) -> list[tuple[str, list[Node]]]:
    """Give each field of a signal's data by its name, ready to draw."""
    if (signal := SignalLog(zoo.db).get(id)) is None:
        raise UsageError("this signal is no longer kept")
    return [(name, _drawn(value, name)) for name, value in signal.data.items()]


def _drawn(value: object, field: str = "") -> list[Node]:
    """Draw a text as Markdown, unless it may be a name such as `__init__.py`, and a list or table by its items."""
    match value:
        case str():
            return to_tree(value) if field == "text" or "\n" in value else [value]
        case list():
            return [["ul", {}, *(["li", {}, *_drawn(item)] for item in value)]]
        case dict():
            return [["ul", {}, *(["li", {}, ["em", {}, f"{name}: "], *_drawn(item)] for name, item in value.items())]]
    return [to_json(value)]


def _gist(data: Mapping[str, object]) -> str:
    if not isinstance(text := data.get("text"), str):
        return ""
    document = Document(text[:MAX_GIST_SOURCE_CHARS], is_note=False)
    blocks = (block for block in document.blocks if block.content)
    words = (words_of(document.inline(block.content)) if block.type == "inline" else block.content for block in blocks)
    return " ".join(words)[:GIST_CHARS]


def _containing(word: str) -> str:
    """Make a pattern for LIKE that finds a word inside a JSON string."""
    return "%" + re.sub(r"[\\%_]", r"\\\g<0>", to_json(word)[1:-1]) + "%"
