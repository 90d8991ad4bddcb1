"""Hermes' `todo`."""

from bridges.todo.capability import Todo, Update
from souls.toolbox import Toolbox, tool


@tool(needs=[Todo.todo_update])
def todo(box: Toolbox, args: Update) -> object:
    """Keep a plan for a job of three or more steps. Have one in_progress, and mark each completed when it is. The list
    lasts for this conversation, and is always returned whole."""
    return {"todos": box.use(Todo.todo_update, **args.model_dump(exclude_defaults=True))}
