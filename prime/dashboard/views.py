"""The JSON that the dashboard's queries give to its page and to the metrics."""

from typing import Any, TypedDict

from bridges.host.authority import Approval, AuditEntry, HolderEntry
from bridges.host.messages import Json, Outcome, RunRecord
from bridges.host.status import SoulStatus
from bus.signal_json import SignalJson

Node = str | list[Any]  # A piece of a wiki page: text, or `[tag, attributes, *children]`.


class MeasuredSoul(SoulStatus):
    memory_bytes: int | None


class Slot(TypedDict):
    """The runs that one soul began in one slot of the timeline."""

    soul: str
    start: int
    end: int
    runs: int
    running: int
    ok: int
    partial: int
    failed: int
    run: int  # The one to link to: the latest that failed, or else the latest.


class DaySpent(TypedDict):
    day: str
    soul: str
    tokens: int
    cost: float


class Activity(TypedDict):
    now: float
    settled: int
    slots: list[Slot]
    days: list[str]
    spent: list[DaySpent]


class SoulAbout(TypedDict):
    name: str
    about: str
    schedule: str


class RunLine(TypedDict):
    id: int
    trigger: str
    kind: str
    started: float
    ended: float | None
    outcome: Outcome | None
    tokens: int
    result: str | None  # The start of its error or its reply.


class RunDetails(RunRecord):
    transcript: list[Json]
    calls: list[AuditEntry]


class LoggedSignal(SignalJson):
    seq: int
    received: float


class SignalPage(TypedDict):
    signals: list[LoggedSignal]
    latest: int


class Holders(TypedDict, total=False):
    """Who holds what. It is empty if nothing has changed since the version that the page has."""

    version: str
    holders: list[HolderEntry]


class ApprovalLists(TypedDict):
    pending: list[Approval]
    decided: list[Approval]


class WikiPage(TypedDict, total=False):
    """A parsed page. It is empty if the file has not changed since the page last read it."""

    path: str
    modified: float
    cut: bool
    tree: list[Node]


class RunCount(TypedDict):
    soul: str
    outcome: Outcome
    runs: int


class Totals(TypedDict):
    counted: dict[str, int]  # By table, the rows that it has ever had.
    runs_24h: list[RunCount]
