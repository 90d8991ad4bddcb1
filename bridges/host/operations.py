"""The calls between Prime and a soul that are no capability's. Both ends name each by its declaration here.

To follow a call across the processes, find the uses of its declaration: one makes it, and one has its `handler`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, NotRequired, ParamSpec, TypedDict, TypeVar

from bridges.host.messages import Briefing, HelperBriefing, Json, Order, Passage
from bus.wire import Handler, Wire

A = TypeVar("A")
R = TypeVar("R")
P = ParamSpec("P")


@dataclass(frozen=True)
class SoulOperation(Generic[A]):
    """A call from Prime to a soul, with a body of type `A`. Prime trusts no answer, and so must parse it."""

    name: str

    async def call(self, wire: Wire, body: A) -> object:
        return await wire.call(self.name, body)

    def handler(self, serve: Callable[[A], Awaitable[object]]) -> dict[str, Handler]:
        return {self.name: serve}


@dataclass(frozen=True)
class PrimeOperation(Generic[A, R]):
    """A call from a soul to Prime, which answers with an `R`. An honest soul sends an `A`, but Prime must check."""

    name: str

    def handler(self, serve: Callable[P, Awaitable[R]]) -> dict[str, Callable[P, Awaitable[object]]]:
        return {self.name: serve}


class TurnRequest(TypedDict):
    topic: str  # What to look lessons and memories up by.
    alone: bool  # Whether the turn stands outside the run's conversation.
    key: NotRequired[str]  # The same in each attempt at this turn. Without one its steps are not kept.


class HeldMethod(TypedDict):
    cap: str
    schema: Json | None  # None if no model may call it.
    scope: NotRequired[object]  # All that is held of the capability. A stored recording may lack it.


class MethodCall(TypedDict):
    method: str
    arguments: object


class ToolFailure(TypedDict):
    tool: str
    why: str


class FilePart(TypedDict):
    name: str
    offset: int  # In bytes.


# On the bus.
DELIVER = SoulOperation[Order]("deliver")  # Answered with a `Result`.
REPLAY = SoulOperation[str]("replay")  # Takes a packed recording, and is answered with a `ReplayResult`.
CANCEL = SoulOperation[None]("cancel")
PING = SoulOperation[None]("ping")  # Answered with the soul's name.
HEARTBEAT = PrimeOperation[None, float]("heartbeat")  # Gives the seconds until the next.
SEND = PrimeOperation[Json, object]("send")  # Takes a signed `event`.
KAPNET = PrimeOperation[MethodCall, object]("kapnet")

# On the powerbox.
KEY = PrimeOperation[None, str]("key")
POWERS = PrimeOperation[None, dict[str, HeldMethod]]("powers")
LACKS = PrimeOperation[MethodCall, object]("lacks")  # Reports a call that the soul holds no reference for.
TOOL_FAILED = PrimeOperation[ToolFailure, None]("tool_failed")  # Only for those who follow the task.
CONVERSATION = PrimeOperation[TurnRequest, Briefing | HelperBriefing]("conversation")
ATTACHMENT = PrimeOperation[FilePart, str]("attachment")  # Gives a part of a task's file, in Base64.
DUTY_MEMORY = PrimeOperation[None, Json]("duty_memory")
END_TURN = PrimeOperation[None, None]("end_turn")  # Says that the calls which follow are the duty's own.
CONVERSATION_SEARCH = PrimeOperation[object, list[Passage]]("conversation_search")  # Takes a model's arguments.
