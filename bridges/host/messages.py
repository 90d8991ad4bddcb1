"""The JSON that passes between Prime, the souls and the command line. Both ends of each message use these types.

Every command imports this module, so it needs the standard library alone.
"""

from typing import Any, Literal, NotRequired, TypedDict, TypeGuard

from bus.signal_json import SignalJson

Json = dict[str, Any]  # An object whose keys belong to someone else, such as a model's message or a signal's data.
Outcome = Literal["ok", "partial", "failed", "cancelled"]
FINISHED = ("ok", "partial")  # The outcomes of a run that came to its end, and so has a reply.
Kind = Literal["question", "duty", "answer", "notice"]  # What a run is for.
TodoStatus = Literal["pending", "in_progress", "completed", "cancelled"]
Api = Literal["chat", "messages", "responses"]


class GivenSignal(SignalJson):
    """A signal as its soul gets it."""

    by_operator: bool


class Order(TypedDict):
    """Starts a run in a soul's process."""

    run: int
    kind: Kind
    signals: list[GivenSignal]
    now: float
    utc_offset: float
    max_iterations: int
    has_model: bool
    duty: str | None  # The module of a built-in duty.
    options: Json
    memory: Json | None  # None if it must be asked for, since it would add a label.
    in_conversation: bool
    helper: NotRequired[bool]
    tools_off: NotRequired[list[str]]


class Shape(TypedDict):
    """All that a soul is told of its model, so that Hermes can shape a request for it."""

    id: str
    provider: str
    url: str
    name: str
    api: Api
    reasoning: str
    window: int  # 0 while it is unknown.


class ModelBriefing(TypedDict):
    """What a turn must know to fit and shape its requests."""

    model: Shape
    context_tokens: int
    affordable: int


class ModelAccount(TypedDict):
    prices: str | None  # Where the cost of a call comes from: `settings`, `list` or `free`.
    fallback: str | None  # Why a fallback answers, if one does.


class HelperBriefing(ModelBriefing):
    persona: str
    history: list[Json]
    times: dict[str, str]


class Passage(TypedDict):
    name: str
    text: str


class StoredLesson(TypedDict):
    """A lesson as the bank's index keeps it."""

    id: str
    text: str
    title: str
    agent: str
    harness: str
    ts: str
    signature: str
    source: str
    own: bool  # It comes from this Zoo's operator, and not from another fleet.
    tags: list[str]


class Lesson(StoredLesson):
    strikes: int
    hot: bool


class StruckLesson(Lesson):
    missed: bool  # The correction repeats an earlier one.


class Correction(StruckLesson):
    """The lesson that came of a correction by the operator."""

    heard: str  # The id of the correction itself.
    is_filed: NotRequired[bool]  # Whether the soul's own record of corrections has it. Only a briefing says.
    announcement: NotRequired[str]  # What the reply must say, if the correction was found in a request.


class Trajectory(TypedDict):
    """A conversation in the form in which Hermes exports one for training."""

    conversations: list[dict[str, str]]
    timestamp: str
    model: str | None
    completed: bool


class TurnLessons(TypedDict):
    hot: list[Lesson]  # For every turn.
    related: list[Lesson]  # To the turn's topic.
    in_force: list[str]  # The ids, among those that the conversation was shown, that still hold.


class FromFiles(TurnLessons):
    persona: str
    orders: str
    manifests: dict[str, str]
    memories: list[Passage]
    known: NotRequired[str]  # Of its memories, what is in every conversation with its operator.


class AttachedFile(TypedDict):
    """A file that the operator has handed to a task."""

    name: str
    is_new: bool  # It came with the signal that this run is for.


class TodoItem(TypedDict):
    id: str
    content: str
    status: TodoStatus


class Briefing(ModelBriefing, FromFiles):
    """All that a soul is told for one turn."""

    history: list[Json]
    times: dict[str, str]  # The time to tell the model, by the number of the turn's replies that come before.
    correction: Correction | None
    facts: list[Json]
    stuck: bool
    strict: bool
    lesson_tokens: int
    attachments: list[AttachedFile]
    todos: list[TodoItem]


class ConversationSummary(TypedDict):
    thread: str
    updated: float
    opening: str | None  # The start of its first message.


class RunSummary(TypedDict):
    """What is known of any run, even one in another Zoo. The outcome is None until it ends."""

    id: int
    soul: str
    trigger: str
    signal: str
    thread: str
    outcome: Outcome | None
    reply: str | None
    error: str | None
    tokens: int
    cost: float
    files: list[str]
    task: str | None  # None for a run that no request began, such as one for a broadcast.
    # Only for whoever follows a request, while that waits:
    waiting_for: NotRequired[str | None]
    approvals: NotRequired[list[int]]
    question: NotRequired[str | None]


class RunRecord(RunSummary):
    serves: str  # The request that it worked for.
    kind: str
    attempt: int
    missed: int
    started: float
    ended: float | None


class Alert(TypedDict):
    cause: str
    soul: str | None
    text: str
    fault: bool
    since: float | None


def is_for_soul(briefing: Briefing | HelperBriefing) -> TypeGuard[Briefing]:
    return "orders" in briefing


def failure_of(run: RunSummary) -> str:
    """Say how a run that was not `ok` ended, and why."""
    ended = "partly failed" if run["outcome"] == "partial" else run["outcome"]
    return f"{run['id']} of {run['soul']} {ended}: {run['error']}"
