"""The `skills` capability reads skills. They carry no authority: their scripts run only if the soul holds the shell."""

import asyncio
from typing import Protocol

from pydantic import Field

from bridges.declare import Arguments, Call, Capability, Method, capabilities, tool


class Library(Protocol):
    def has_skills(self) -> bool: ...

    def view(self, soul: str, held: set[str], name: str, path: str, offset: int) -> str:
        """Return a page of a skill's instructions, or of another of its files. It blocks."""


class View(Arguments):
    name: str = Field(max_length=64)
    path: str = Field("", max_length=1024, description="One of its other files")
    offset: int = Field(0, ge=0)


class Skills(Capability):
    key = "skills"
    default = True

    def __init__(self, skills: Library) -> None:
        self._library = skills

    def offers(self, scope: bool) -> dict[str, Method]:
        return self.methods() if self._library.has_skills() else {}

    @tool
    async def skill_view(self, call: Call, args: View) -> str:
        """Read a skill's instructions."""
        held = set(filter(call.holdings, capabilities()))
        return await asyncio.to_thread(self._library.view, call.run.soul, held, args.name, args.path, args.offset)
