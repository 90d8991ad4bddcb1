"""The `todo` capability keeps a list of steps for each of a soul's conversations."""

from pydantic import ConfigDict, Field, field_validator

from bridges.declare import Arguments, Call, Capability, remote
from bridges.host.messages import TodoItem, TodoStatus
from bridges.todo.store import TodoLists
from zoolib.errors import ZooError
from zoolib.text import parse_json, to_json

MAX_ITEMS = 100
MAX_LIST_CHARS = 12_000  # The list is never shortened in a prompt.


class Item(Arguments):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    id: str = Field(min_length=1, max_length=64)
    content: str = ""
    status: TodoStatus | None = None


class Update(Arguments):
    todos: list[Item] | None = Field(None, max_length=MAX_ITEMS, repr=False, description="Leave it out to read")
    merge: bool = Field(False, description="Update these by id and add the new ones, in place of replacing the list")

    @field_validator("todos", mode="before")
    @classmethod
    def _parse_text(cls, todos: object) -> object:
        """Take a list that a model has written as JSON text, as Hermes does."""
        return parse_json(todos) if isinstance(todos, str) else todos


class Todo(Capability):
    key = "todo"

    def __init__(self, lists: TodoLists) -> None:
        self._lists = lists

    @remote
    async def todo_update(self, call: Call, args: Update) -> list[TodoItem]:
        """Change this conversation's list of steps, if `todos` is given, and give the whole list."""
        before = self._lists.of(call.run)
        if args.todos is None:
            return before
        self._lists.keep(call.run, items := updated(before if args.merge else [], args.todos))
        return items


def updated(before: list[TodoItem], changes: list[Item]) -> list[TodoItem]:
    """Lay the changes over the list. An item keeps its place, and whatever its change leaves out."""
    if len({change.id for change in changes}) < len(changes):
        raise ZooError("two items have the same id; give each its own")
    items = {item["id"]: item for item in before}
    for change in changes:
        old = items.get(change.id, TodoItem(id=change.id, content="", status="pending"))
        if not (content := change.content or old["content"]):
            raise ZooError(f"the item {change.id!r} is new, so it needs its content; to change one, set merge")
        items[change.id] = TodoItem(id=change.id, content=content, status=change.status or old["status"])
    if len(items) > MAX_ITEMS or len(to_json(list(items.values()))) > MAX_LIST_CHARS:
        raise ZooError(f"a list may have {MAX_ITEMS} items and {MAX_LIST_CHARS:,} characters; write a shorter one")
    return list(items.values())
