"""The `delegate` capability hands a task to a helper: a sandboxed process with a part of what the soul holds."""

from collections.abc import Mapping
from typing import Protocol

from pydantic import Field

from bridges.declare import Arguments, Call, Capability, tool
from bridges.run import Run


class Spawner(Protocol):
    async def run(self, parent: Run, prompt: str, caps: Mapping[str, object], tokens: int) -> str: ...


class Task(Arguments):
    task: str = Field(min_length=1, max_length=24_000, description="All that the helper needs to know")
    caps: dict[str, object] = Field(
        {},
        max_length=32,
        description='What it may use, of what you hold: {"files": {"wiki/notes": "ro"}}. true passes on all of one.',
    )
    tokens: int = Field(20_000, ge=100, le=10**9, description="Its share of your budget")


class Delegate(Capability):
    key = "delegate"

    def __init__(self, helpers: Spawner) -> None:
        self._helpers = helpers

    @tool
    async def helper_run(self, call: Call, args: Task) -> str:
        """Have a helper do a task, and get its answer. It knows nothing of this conversation."""
        return await self._helpers.run(call.run, args.task, args.caps, args.tokens)
