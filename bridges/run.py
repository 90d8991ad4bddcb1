"""Describes a run to the bridges: whom it acts for, what it has read, and what it may still spend."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from bus.labels import NONE, Labels


@dataclass
class Share:
    """The tokens that a helper, with its own helpers, may still spend."""

    left: int


class Exposed(Protocol):
    """A sandbox with a living process. It reads and writes for a conversation without making a call."""

    def note_rise(self) -> None:
        """Pass the conversation's labels, which have just risen, on to what the sandbox writes."""

    async def refresh(self) -> None:
        """Give the conversation the labels of all that the sandbox could have read by now."""


@dataclass(eq=False)
class Seen:
    """The labels of all that a conversation has read. They only rise."""

    labels: Labels = NONE
    keep: Callable[[Labels], None] = lambda labels: None  # Stores them, before the soul gets what raised them.
    sandboxes: list[Exposed] = field(default_factory=list)

    def add(self, labels: Labels) -> None:
        """Raise the labels. Call this on the event loop, and before the text is handed over."""
        if not self.labels.covers(labels):
            self.keep(raised := self.labels | labels)
            self.labels = raised
            for sandbox in list(self.sandboxes):
                sandbox.note_rise()

    async def refresh(self) -> None:
        """Bring the labels up to date with what the conversation's sandboxes can read. Call it before one may send."""
        for sandbox in list(self.sandboxes):
            await sandbox.refresh()


class Journal(Protocol):
    """Keeps the steps of a run's turns, so that a later attempt at its signal repeats none."""

    @property
    def is_in_turn(self) -> bool:
        """Whether the calls are a model's, as the soul says."""

    def begin_turn(self, key: str) -> None:
        """Take the calls that follow as the steps of the turn with this key."""

    def end_turn(self) -> None:
        """Take the calls that follow as a duty's own, which are not kept."""

    async def step(self, method: str, untrusted_arguments: object, act: Callable[[], Awaitable[Any]]) -> Any:
        """Give the outcome that an earlier attempt had of this call, or else `act` and keep that."""

    def close(self) -> None:
        """Note that the run has ended, so a call that fails from now on was cut, and has an unknown outcome."""


@dataclass
class Run:
    """What the bridges know of the run on whose behalf a call is made, and what they tell it."""

    id: int
    soul: str
    thread: str
    hops: int = 0
    origin: str = ""
    deadline: float = float("inf")  # On the steady clock.
    serves: str = ""  # The request that it works for. A run for a broadcast has none.
    is_routine: bool = False  # Whether it is a duty, a job or follows from notices, so may come again unchanged.
    files: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    abort: Callable[[str], None] = lambda reason: None
    helper: str = ""  # The helper that acts for the soul, if one does.
    shares: tuple[Share, ...] = ()  # That helper's, and those of the helpers above it.
    before_model: Callable[[], Awaitable[None]] | None = None  # Waits until the run may call the model.
    lacks: Literal["model", "budget"] | None = None  # What its latest model call failed for, if that can pass.
    seen: Seen = field(default_factory=Seen)  # Its helpers share it.
    journal: Journal | None = None  # From the run's first turn on. A helper has none.

    @property
    def holder(self) -> str:
        """Name the holder whose grants the calls use."""
        return self.helper or self.soul

    @property
    def task(self) -> str:
        """Give the id of its task, or "" if it belongs to none."""
        return self.thread if self.serves else ""

    def count(self, what: str, step: int = 1) -> int:
        self.counts[what] = self.counts.get(what, 0) + step
        return self.counts[what]

    def wrote(self, path: str) -> None:
        if path not in self.files and len(self.files) < 1000:
            self.files.append(path)
