"""The `review` capability lets a reviewer propose lessons and memories, and report drift.

With `true`, a helper reviews each of the soul's runs; with "propose", the holder has that helper's tools.
Nothing proposed takes effect until the operator approves it.
"""

from dataclasses import replace
from typing import ClassVar, Literal, Protocol

from pydantic import Field

from bridges.declare import Arguments, Call, Capability, Method, tool
from bridges.memory.capability import MemoryHost, Note
from bridges.run import Run
from bus.labels import Labels
from zoolib.errors import Denied

PROPOSE = "propose"
MAX_REPORTS = 3  # In one run.


class Reviews(Protocol):
    async def adopt_lesson(self, soul: str, text: str, labels: Labels) -> str: ...

    async def note_memory(self, soul: str, name: str) -> None: ...

    def drifted(self, run: Run, text: str) -> None: ...


class Finding(Arguments):
    text: str = Field(min_length=1, max_length=900)


class Proposing(Capability):
    key = "review"
    scope = bool | Literal["propose"]
    example = 'true, or "propose"'
    always_ask = ("lesson_propose", "memory_propose")
    plants: ClassVar[dict[str, str]] = {"lesson_propose": "this lesson", "memory_propose": "this memory"}

    def __init__(self, reviews: Reviews, memories: MemoryHost) -> None:
        self._reviews, self._memories = reviews, memories

    def offers(self, scope: bool | str) -> dict[str, Method]:
        """Offer a reviewer all the methods, and a reviewed soul the proposals, hidden from its model.

        The soul needs them because an approved proposal is carried out in its name.
        """
        if scope == PROPOSE:
            return self.methods()
        return {name: replace(self.methods()[name], is_tool=False) for name in self.always_ask}

    @tool
    async def lesson_propose(self, call: Call, args: Finding) -> str:
        """Propose a rule that the whole fleet should follow."""
        return f"it is now lesson {await self._reviews.adopt_lesson(call.run.soul, args.text, call.run.seen.labels)}"

    @tool
    async def memory_propose(self, call: Call, args: Note) -> str:
        """Propose a fact that this soul should remember."""
        await self._memories.save(call.run, args.name, args.text)
        await self._reviews.note_memory(call.run.soul, args.name)
        return f"saved in {args.name}"

    @tool
    async def drift_report(self, call: Call, args: Finding) -> str:
        """Report that the soul went against its standing orders, and how."""
        if call.run.count("drift reports") > MAX_REPORTS:
            raise Denied(f"one review may make {MAX_REPORTS} reports")
        self._reviews.drifted(call.run, args.text)
        return "reported"
