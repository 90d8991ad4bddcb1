"""Tasks: those that are open, those that are finished, and each one with its runs."""

from typing import Literal, TypedDict

from bridges.host.tasks import Task, TaskSummary
from prime.control.api import TaskApi
from prime.dashboard.markdown import Node, to_tree
from prime.dashboard.routing import Reader, Routes, Words
from prime.dashboard.versions import Versioned, unless_seen
from prime.history.tasks import DUTY, TaskStore, stored_holds
from zoolib.text import one_line

routes = Routes(TaskApi.cancel_task, TaskApi.retry_task, TaskApi.live_runs)

_IS_OPEN = "id IN (SELECT thread FROM open_requests)"


class TaskLists(TypedDict):
    open: list[TaskSummary]
    open_count: int
    finished: list[TaskSummary]


class TaskPage(Task):
    asked: list[Node]  # The whole request, of which the title is the start.
    answered: list[Node]


@routes.query
def tasks(
    zoo: Reader,
    soul: Words | None = None,
    state: Literal["done", "failed", "cancelled"] | None = None,
    duties: bool = False,
    before: float | None = None,
) -> TaskLists:
    """List the latest open tasks, and a page of the finished. Finished duties would crowd those, so they are apart."""
    store, hold_on = TaskStore.reading(zoo.db), stored_holds(zoo.db)

    def listed(order: str, terms: dict[str, object]) -> list[TaskSummary]:
        rows = zoo.newest("tasks", "*", order, terms)
        return [store.summary_of(row | {"result": None}, hold_on) for row in rows]

    finished = {"soul = ?": soul, "state = ?": state, "updated < ?": before, f"title {'=' if duties else '!='} ?": DUTY}
    is_open = f"{_IS_OPEN} AND soul = coalesce(?, soul)"
    return {
        "open": listed("opened", {f"{_IS_OPEN} AND ?": True, "+soul = ?": soul}),
        "open_count": zoo.db.value(f"SELECT count(*) FROM tasks WHERE {is_open}", soul),
        "finished": listed("updated", finished | {f"({_IS_OPEN}) = ?": False}),
    }


@routes.query
def task(zoo: Reader, id: Words, seen: Words = "") -> Versioned[TaskPage]:
    store = TaskStore.reading(zoo.db)
    found = store.get(id, stored_holds(zoo.db))
    for run in found["runs"]:
        run["reply"] = one_line(run["reply"] or "", 300)

    def page() -> TaskPage:
        request = store.signals.get(found["request"])
        return {**found, "asked": to_tree(request.text if request else ""), "answered": to_tree(found["result"] or "")}

    return unless_seen(seen, found, page)
