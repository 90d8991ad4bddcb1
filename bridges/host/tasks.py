"""The JSON that describes a task: a request with all that follows from it. Its id is its thread.

Every command imports this module, so it needs the standard library alone.
"""

from typing import Literal, TypedDict

from bridges.host.messages import Outcome, RunRecord

TaskState = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
CallStatus = Literal["started", "waiting", "done", "failed"]
OPEN = ("queued", "running", "waiting")
SHOWN_CHARS = 8  # Of an id. Any start that no other task has will do.


class TaskRun(RunRecord):
    depth: int  # The hand-offs between the task's own request and the one that this run served.


class Standing(TypedDict):
    """Where unfinished work stands."""

    state: TaskState
    waiting_for: str | None
    approvals: list[int]  # Those that wait for the operator.
    question: str | None  # What a soul has asked the operator.


class TaskSummary(Standing):
    id: str
    soul: str
    asker: str
    title: str
    request: str  # The latest of the conversation. The soul, asker, title, result and error are this one's.
    opened: float
    updated: float
    result: str | None
    error: str | None
    tokens: int
    cost: float
    labels: list[str]  # `outside` and `private`, if any of its conversations has them.
    label_sources: dict[str, str]


class Task(TaskSummary):
    runs: list[TaskRun]


class LiveRun(TypedDict):
    """How far a run that is under way has come."""

    run: int
    soul: str
    said: str  # Its reply so far, if its soul is the one that was asked.
    call: str  # The tool that it is in, if any.


class _Step(TypedDict):
    task: str
    request: str  # The one at the top, which the step serves however far it has been handed on.


class Accepted(_Step):
    event: Literal["accepted"]


class RunStep(_Step):
    run: int
    soul: str


class RunStarted(RunStep):
    event: Literal["started"]
    kind: str
    is_asked: bool  # Whether its soul is the one whose last word will be the result.


class RunEnded(RunStep):
    event: Literal["ended"]
    outcome: Outcome | None
    error: str | None


class TextPiece(RunStep):
    """A piece of the asked soul's reply."""

    event: Literal["text"]
    text: str


class ToolUse(RunStep):
    """A tool that the model has called for, under the name that it knows. The calls that this makes follow."""

    event: Literal["tool"]
    tool: str
    arguments: str  # Their start.


class ToolCall(RunStep):
    """A call of a capability."""

    event: Literal["call"]
    method: str
    tool: str  # The model's tool that it is made for. Empty if a soul's code made it.
    status: CallStatus
    detail: str  # The start of the arguments, the result or the error.


Progress = Accepted | RunStarted | RunEnded | TextPiece | ToolUse | ToolCall


def short(id: str) -> str:
    return id[:SHOWN_CHARS]
