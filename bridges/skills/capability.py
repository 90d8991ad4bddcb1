"""The `skills` capability reads skills. They carry no authority: their scripts run only if the soul holds the shell.

With `own_skills` a soul also writes skills for itself, and each change waits for the operator.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, TypedDict

from pydantic import AliasChoices, Field

from bridges.declare import Arguments, Call, Capability, capabilities, remote, tool
from bridges.flow.links import links_in
from bridges.flow.service import Flow
from bridges.run import Run
from bridges.skills.own import Change, Manage
from bridges.skills.written import WrittenSkills
from zoolib.errors import ZooError


class Listed(TypedDict):
    name: str
    description: str
    category: str
    own: bool


class View(Arguments):
    name: str = Field(max_length=1024)
    file_path: str = Field(
        "", max_length=1024, validation_alias=AliasChoices("file_path", "path"), description="One of its other files"
    )
    offset: int = Field(0, ge=0)


class Library(Protocol):
    def view(self, run: Run, caps: Mapping[str, Any], args: View) -> str:
        """Return a page of a skill's instructions, or of another of its files. It blocks."""

    def index(self, soul: str, held: set[str]) -> list[Listed]:
        """List the skills that the soul is offered. It blocks."""

    def plan(self, soul: str, args: Manage) -> Change:
        """Work out a change to the soul's own skills, and write nothing."""


class Category(Arguments):
    category: str = Field("", max_length=200)


class Skills(Capability):
    key = "skills"
    default = True

    def __init__(self, skills: Library, written: WrittenSkills, flow: Flow) -> None:
        self._library, self._written, self._flow = skills, written, flow

    @tool
    async def skill_view(self, call: Call, args: View) -> str:
        """Read a skill's instructions."""
        caps = {cap: scope for cap in capabilities() if (scope := call.holdings(cap))}
        text = await asyncio.to_thread(self._library.view, call.run, caps, args)
        # Without labels, every skill is the operator's word, or holds nothing private.
        if not self._written.labels(call.run.soul):
            self._flow.note_links(call.run, await asyncio.to_thread(links_in, text))
        return text


class OwnSkills(Capability):
    key = "own_skills"
    always_ask = ("skill_change",)
    plants: ClassVar[dict[str, str]] = {"skill_change": "this skill"}

    def __init__(self, skills: Library, written: WrittenSkills) -> None:
        self._library, self._written = skills, written

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        if isinstance(args, Manage):
            self._library.plan(call.run.soul, args)

    def for_approval(self, run: Run, method: str, args: Arguments) -> Arguments:
        if not isinstance(args, Manage):
            return args
        return args.model_copy(update={"base": self._library.plan(run.soul, args).base})

    def preview(self, run: Run, method: str, args: Arguments) -> list[str]:
        return self._library.plan(run.soul, args).diff() if isinstance(args, Manage) else []

    @remote
    async def skill_index(self, call: Call, args: Category) -> list[Listed]:
        """List the skills that you can read, or those of one category."""
        held = set(filter(call.holdings, capabilities()))
        skills = await asyncio.to_thread(self._library.index, call.run.soul, held)
        return [skill for skill in skills if args.category.lower() in ("", *skill["category"].lower().split("/"))]

    @remote
    async def skill_change(self, call: Call, args: Manage) -> str:
        """Create, change or delete a skill of your own. It waits for the operator, who sees the diff."""
        await self._written.note(call.run.soul, args.name, call.run.seen.labels)
        change = self._library.plan(call.run.soul, args)
        if change.base != args.base:
            raise ZooError(
                "the skill has changed since the diff was made, so nothing was written; read it and ask again"
            )
        change.apply()
        self._written.changed(call.run.soul)
        return f"{args.action} of the skill {args.name} is done"
