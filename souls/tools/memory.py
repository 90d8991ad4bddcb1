"""Hermes' `memory`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from bridges.declare import Arguments
from bridges.memory.capability import Memory
from bridges.memory.edits import MAX_OPERATIONS, Action, Operation
from souls.toolbox import Toolbox, tool


class Remember(Arguments):
    target: Literal["memory", "user"] = Field("memory", description="user is for facts about your operator")
    action: Action | None = None
    content: str = ""
    old_text: str = Field("", description="For replace and remove: words that only that entry has")
    operations: list[Operation] = Field([], max_length=MAX_OPERATIONS, description="Several at once, all or none")

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if bool(self.action) == bool(self.operations):
            raise ValueError("give either an action or operations")
        return self


@tool(needs=[Memory.memory_edit], covers=[Memory.memory_save])
def memory(box: Toolbox, args: Remember) -> str:
    """Keep a lasting fact, or correct or drop one. Every later conversation shows it, so be brief and stand alone."""
    single = args.model_dump(include={"action", "content", "old_text"})
    operations = [operation.model_dump() for operation in args.operations] or [single]
    return box.use(Memory.memory_edit, target=args.target, operations=operations)
