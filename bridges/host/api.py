"""The interfaces through which a bridge sees Prime. Prime's classes subclass them, so mypy checks both ends."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import tzinfo
from typing import Protocol, TypeVar

from bridges.declare import Run
from bridges.host.authority import Approval
from bridges.host.delivery import ReplyTo as ReplyTo
from bridges.host.messages import ConversationSummary, Json, Passage, RunSummary
from bridges.host.status import Status
from bridges.host.tasks import Progress, Task
from bus.signal import Signal
from identities.keys import Key

S = TypeVar("S")
Config = Callable[[], S]  # Gives some settings as they stand now.
OnProgress = Callable[[Progress], None]


class SoulView(Protocol):
    """What a bridge may read of `[souls.NAME]`."""

    @property
    def role(self) -> str: ...
    @property
    def about(self) -> str: ...
    @property
    def aliases(self) -> Sequence[str]: ...
    @property
    def timeout_seconds(self) -> float: ...
    @property
    def options(self) -> Json: ...


class OversightView(Protocol):
    """What a bridge may read of `[oversight]`."""

    @property
    def max_hops(self) -> int: ...
    @property
    def keep_days(self) -> int: ...
    @property
    def watchdog_seconds(self) -> float: ...


class Roster(Protocol):
    """What a bridge may read of zoo.toml, beside its own table."""

    @property
    def souls(self) -> Mapping[str, SoulView]: ...
    @property
    def fleet(self) -> Mapping[str, SoulView]: ...
    @property
    def oversight(self) -> OversightView: ...
    @property
    def zone(self) -> tzinfo: ...
    def soul_named(self, given: str) -> str: ...
    def model_name(self, soul: str) -> str: ...


class Keys(Protocol):
    def of(self, soul: str) -> Key:
        """Give a soul's Nostr key. Raises if its files are damaged."""


class Souls(Protocol):
    """Whether the souls take work."""

    @property
    def paused(self) -> bool: ...
    def hold_on(self, name: str) -> str | None: ...
    def require_free(self, name: str) -> None: ...
    def require_unpaused(self, name: str) -> None: ...
    def pid_of(self, name: str) -> int | None: ...


class Signals(Protocol):
    """Puts signals on the bus."""

    def address(self, name: str) -> str: ...
    def submit(self, signal: Signal) -> Signal: ...
    def announce(self, type: str, to: str, data: Json) -> Signal: ...
    def respond(self, sender: str, request: Signal, data: Json) -> Signal: ...
    def take_response(self, request: Signal, response: Signal) -> Signal: ...
    def report_post(self, run: Run, data: Json) -> None: ...


class Dispatching(Protocol):
    """The runs in progress."""

    def running(self) -> Mapping[str, Run]: ...
    def watching(self, is_watched: Callable[[Signal], bool]) -> AbstractContextManager[None]: ...


class Tasks(Protocol):
    """Sees and steers tasks. Each `id` may be any start that no other task has."""

    async def task(self, id: str) -> Task: ...
    async def list_tasks(self, soul: str | None = None, limit: int = 100, finished: bool = False) -> list[Task]: ...
    async def cancel_task(self, id: str) -> Task: ...
    async def retry_task(self, id: str) -> Task: ...

    def cancel(self, request: str) -> None:
        """End one request with all that serves it. The task's other requests go on."""

    async def follow(self, request: Signal, emit: OnProgress) -> RunSummary:
        """Wait until a request is answered or must wait, and give the asked soul's last run. Leaving cancels it."""


class History(Protocol):
    """Reads what runs have left behind."""

    def transcript(self, id: int) -> list[Json]: ...
    def conversation(self, soul: str, thread: str) -> list[Json]: ...
    def conversations(self, soul: str, limit: int) -> list[ConversationSummary]: ...
    async def search_compacted(self, soul: str, query: str) -> list[Passage]: ...


class Asks(Protocol):
    async def ask(self, soul: str, text: str, emit: OnProgress, thread: str | None = None) -> RunSummary: ...
    def submit(self, soul: str, text: str | None, thread: str | None, reply_to: ReplyTo) -> Signal: ...
    def answer(self, question: int, text: str, reply_to: ReplyTo) -> Signal: ...
    async def watch(self, request: Signal) -> str: ...
    def withdraw(self, channel: str, receiver: str) -> None: ...


class Decides(Protocol):
    async def approve(self, id: int, seconds: float | None = None) -> Approval: ...
    async def deny(self, id: int, reason: str = "") -> Approval: ...


@dataclass(frozen=True)
class Operator:
    """What the operator may do from a chat, a DM or an editor. Nothing here grants, configures or reads a secret."""

    requests: Asks
    tasks: Tasks
    approvals: Decides
    pending: Callable[[], list[Approval]]
    status: Callable[[], Status]
