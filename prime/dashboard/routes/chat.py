"""Conversations with a soul. Each is a task, and is read from its records, so it needs no open page to go on."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Literal, TypedDict, cast

from bridges.host.messages import FINISHED, Json
from bridges.host.tasks import TaskSummary
from bridges.inbox.api import CarriedFile, Message
from bridges.inbox.store import InboxStore
from bridges.inbox.wording import heading_of
from bus.signal import OPERATOR, Signal
from prime.control.api import RunApi
from prime.dashboard.markdown import to_tree
from prime.dashboard.routing import Number, Reader, Routes, Words
from prime.dashboard.versions import Versioned, unless_seen
from prime.history.tasks import DUTY, TaskStore, stored_holds

routes = Routes(RunApi.detach)

MOST_RECORDS = 2000  # Of a conversation's runs, and of its signals.


class Listed(TypedDict):
    id: str
    opening: str
    updated: float


@dataclass
class Entry:
    """One thing that was said, or how a request ended if that was not with a reply."""

    at: float
    kind: Literal["mine", "asked", "reply", "message", "failed", "cancelled"]
    text: str = ""
    by: str = ""
    error: str | None = None
    run: int | None = None
    tokens: int = 0
    cost: float = 0
    message: int | None = None  # Its id in the inbox.
    choices: list[str] = field(default_factory=list)
    is_open: bool = False
    files: list[CarriedFile] = field(default_factory=list)


class Conversation(TypedDict):
    task: TaskSummary
    entries: list[Json]  # Each `Entry`. A soul's words come as a `tree`.
    earlier: int
    running: list[int]
    fault: str | None  # Why the latest run failed, if its work waits to be tried again.
    unread: list[int]  # The inbox's copies of what is shown here.


@routes.query
def conversations(zoo: Reader, soul: Words) -> list[Listed]:
    """List the operator's latest conversations with a soul, each by its first words."""
    opening = """coalesce((SELECT substr(json_extract(data, '$.text'), 1, 200) FROM signals
        WHERE thread = tasks.id ORDER BY seq LIMIT 1), title) AS opening"""
    terms = {"soul = ?": zoo.settings.soul_named(soul), "asker = ?": OPERATOR, "title != ?": DUTY}
    return cast(list[Listed], zoo.newest("tasks", f"id, updated, {opening}", "updated", terms))


@routes.query
def conversation(zoo: Reader, id: Words, last: Number = 100, seen: Words = "") -> Versioned[Conversation]:
    store = TaskStore.reading(zoo.db)
    zoo.db.run("BEGIN")  # One snapshot, or a task could be done and still lack its reply.
    (row,) = zoo.db.rows("SELECT * FROM tasks WHERE id = ?", id := store.named(id))
    task = store.summary_of(row | {"result": None}, stored_holds(zoo.db))
    ids = [its for (its,) in zoo.db.run("SELECT id FROM inbox WHERE task = ?", id)]
    messages = InboxStore(zoo.db).named(ids)
    entries = sorted([*_exchanges(store, id), *_told(messages)], key=lambda entry: entry.at)
    shown = entries[-last:]
    fault = next((run["error"] for run in store.runs.of_task(id, 1) if run["outcome"] == "failed"), None)
    unread = [message["id"] for message in messages if not (message["read"] or message["open"])]
    found: Conversation = {
        "task": task,
        "entries": [],
        "earlier": len(entries) - len(shown),
        "running": [run for (run,) in zoo.db.run("SELECT id FROM runs WHERE outcome IS NULL AND thread = ?", id)],
        "fault": fault if task["state"] == "waiting" else None,
        "unread": unread,
    }
    return unless_seen(seen, (found, shown), lambda: {**found, "entries": list(map(_drawn, shown))})


def _exchanges(store: TaskStore, id: str) -> Iterator[Entry]:
    """Yield the task's own requests, the operator's answers, the asked soul's words, and each failure."""
    signals = store.signals.search(thread=id, limit=MOST_RECORDS)
    times = dict(store.db.run("SELECT seq, received FROM signals WHERE thread = ?", id).fetchall())
    requests: dict[str, Signal] = {}
    questions = {signal.id for signal in signals.values() if (signal.type, signal.to) == ("request", OPERATOR)}
    for seq, signal in signals.items():
        outcome = signal.data.get("outcome")
        if signal.type == "request" and not signal.serves:
            requests[signal.id] = signal
            kind: Literal["mine", "asked"] = "mine" if signal.principal == OPERATOR else "asked"
            yield Entry(times[seq], kind, signal.text or DUTY, signal.principal)
        elif signal.answers in questions and outcome == "ok":
            yield Entry(times[seq], "mine", signal.text)
        elif signal.answers in requests and outcome in ("failed", "cancelled"):
            error = signal.text.removeprefix("failed: ") if outcome == "failed" else None
            yield Entry(times[seq], outcome, error=error, run=signal.data.get("run"))
    for run in store.runs.of_task(id, MOST_RECORDS):
        is_asked = run["serves"] in requests and requests[run["serves"]].to == run["soul"]
        if is_asked and run["outcome"] in FINISHED and (run["reply"] or run["error"] or run["kind"] != "answer"):
            said = (run["reply"] or "", run["soul"], run["error"], run["id"], run["tokens"], run["cost"])
            yield Entry(run["ended"] or run["started"], "reply", *said)


def _told(messages: list[Message]) -> Iterator[Entry]:
    """Yield the task's messages and questions. Of a result only the files are new."""
    for message in messages:
        entry = Entry(message["at"], "message", message=message["id"], is_open=message["open"], files=message["files"])
        if message["kind"] in ("message", "question"):
            entry.text, entry.by, entry.choices = message["text"], heading_of(message), message["choices"]
        if entry.text or entry.files:
            yield entry


def _drawn(entry: Entry) -> Json:
    return asdict(entry) | ({"text": "", "tree": to_tree(entry.text)} if entry.kind in ("reply", "message") else {})
