"""Tasks: those that are open, those that are finished, and each one with its runs."""

from collections.abc import Mapping
from typing import Literal, TypedDict

from bridges.host.tasks import Task, TaskSummary
from prime.control.api import TaskApi
from prime.dashboard.markdown import Node, to_tree
from prime.dashboard.matching import holds_all, words_in
from prime.dashboard.routing import Reader, Routes, Words
from prime.dashboard.versions import Versioned, unless_seen
from prime.history.tasks import DUTY, TaskStore, stored_holds
from zoolib.text import one_line

routes = Routes(TaskApi.cancel_task, TaskApi.retry_task, TaskApi.live_runs)

GIST_CHARS = 300  # Of each run's reply.
_IS_OPEN = "id IN (SELECT thread FROM open_requests)"


class TaskLists(TypedDict):
    open: list[TaskSummary]
    finished: list[TaskSummary]


class TaskPage(Task):
    asked: list[Node]  # The whole request, of which the title is the start.
    answered: list[Node]


@routes.query
def tasks(
    zoo: Reader,
    soul: Words | None = None,
    find: Words = "",
    state: Literal["done", "failed", "cancelled"] | None = None,
    duties: bool = False,
    before: float | None = None,
) -> TaskLists:
    """List the latest open tasks, and a page of the finished. Finished duties would crowd those, so they are apart."""
    store, hold_on = TaskStore.reading(zoo.db), stored_holds(zoo.db)
    words = words_in(find)
    zoo.db.connection.create_function("is_sought", 1, lambda text: holds_all(text, words))
    sought = {"is_sought(title || ' ' || soul || ' ' || coalesce(error, '')) = ?": bool(words) or None}

    def listed(order: str, terms: Mapping[str, object]) -> list[TaskSummary]:
        rows = zoo.newest("tasks", "*", order, {**terms, **sought})
        return [store.summary_of(row | {"result": None}, hold_on) for row in rows]

    ended = {"soul = ?": soul, "state = ?": state, "updated < ?": before, f"title {'=' if duties else '!='} ?": DUTY}
    return {
        "open": listed("opened", {f"{_IS_OPEN} AND ?": True, "+soul = ?": soul}),  # The plus keeps an index out of it.
        "finished": listed("updated", ended | {f"({_IS_OPEN}) = ?": False}),
    }


@routes.query
def task(zoo: Reader, id: Words, seen: Words = "") -> Versioned[TaskPage]:
    store = TaskStore.reading(zoo.db)
    found = store.get(id, stored_holds(zoo.db))
    for run in found["runs"]:
        run["reply"] = (run["reply"] or "")[:GIST_CHARS]

    def page() -> TaskPage:
        for run in found["runs"]:
            run["reply"] = one_line(" ".join(map(_words_of, to_tree(run["reply"] or ""))), GIST_CHARS)
        request = store.signals.get(found["request"])
        return {**found, "asked": to_tree(request.text if request else ""), "answered": to_tree(found["result"] or "")}

    return unless_seen(seen, found, page)


def _words_of(node: Node) -> str:
    if isinstance(node, str):
        return node
    is_inline = node[0] in ("a", "code", "em", "s", "span", "strong")
    return "".join(map(_words_of, node[2:])) + ("" if is_inline else " ")
