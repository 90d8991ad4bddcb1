"""The `sessions` capability searches and reads a soul's own earlier conversations."""

import asyncio
from collections.abc import Callable
from typing import Literal, NamedTuple, NotRequired, Protocol, TypedDict

from pydantic import Field, field_validator

from bridges.declare import Arguments, Call, Capability, remote
from bridges.host.askers import Askers
from bus.labels import Labels, private

ROLES = ("user", "assistant", "tool")
ONLY_THIS = "Only this conversation was searched: the others are open only while your operator is talking to you."


class Lookup(Arguments):
    query: str = Field("", max_length=500, repr=False, description='Words, "a phrase", NOT word')
    limit: int = Field(3, ge=1, le=10, description="Of conversations")
    sort: Literal["newest", "oldest"] | None = Field(None, description="Best first if left out")
    role_filter: str = Field("user,assistant", max_length=40, description="Add tool to search results of tools too")
    session_id: str = Field("", max_length=200, description="To read in this conversation")
    around_message_id: int | None = Field(None, description="Where to read; at its end if left out")
    window: int = Field(5, ge=1, le=20, description="Messages on each side")

    @field_validator("role_filter")
    @classmethod
    def _check_roles(cls, written: str) -> str:
        if not set(roles := written.lower().replace(",", " ").split()) <= set(ROLES):
            raise ValueError(f"the roles are {', '.join(ROLES)}")
        return ",".join(roles) or "user,assistant"


class View(NamedTuple):
    """The conversations that one call may read."""

    soul: str
    thread: str  # The one from which it calls.
    is_whole: bool  # Whether it may read the soul's others too.


class Said(TypedDict):
    id: int
    role: str
    content: str


class Session(TypedDict):
    session_id: str
    when: str
    match_message_id: NotRequired[int]
    messages: list[Said]


class Found(TypedDict):
    sessions: list[Session]
    notes: list[str]


class Archive(Protocol):
    def look_up(self, view: View, lookup: Lookup) -> tuple[Found, set[str]]:
        """Search, read or list the conversations in view, and name the threads that are quoted. It blocks."""


class PastSessions(Capability):
    key = "sessions"

    def __init__(self, archive: Archive, askers: Askers, labels_of: Callable[[str, str], Labels]) -> None:
        self._archive, self._askers, self._labels_of = archive, askers, labels_of

    @remote
    async def session_find(self, call: Call, args: Lookup) -> Found:
        """Search your conversations, read in one, or list the latest. For anyone but the operator, only this one."""
        view = View(call.run.soul, call.run.thread, self._askers.is_operators_talk(call.run))
        found, threads = await asyncio.to_thread(self._archive.look_up, view, args)
        if threads - {view.thread}:
            call.run.seen.add(private("its other conversations"))
        for thread in sorted(threads):
            call.run.seen.add(self._labels_of(view.soul, thread))
        return found if view.is_whole else found | {"notes": [*found["notes"], ONLY_THIS]}
