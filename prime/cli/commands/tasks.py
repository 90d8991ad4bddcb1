"""Seeing and steering tasks."""

from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from bridges.host.tasks import OPEN, Task, TaskRun, short
from prime.cli.decorators import command, json_option
from prime.cli.following import Following, advice
from prime.cli.home import database, soul_named
from prime.cli.output import Word, clock_time, relative, say, show, show_json, show_list, show_reply, table, write
from prime.control.api import TaskApi
from prime.control.client import call
from prime.home.locks import supervisor_pid
from zoolib.errors import ZooError
from zoolib.text import dollars

if TYPE_CHECKING:
    from prime.history.tasks import HoldOn, TaskStore

_HEADINGS = ["TASK", "UPDATED", "SOUL", "STATE", ">TOKENS", ">COST", "TITLE"]
_RUN_HEADINGS = [">RUN", "STARTED", "SOUL", "OUTCOME", ">TOKENS", ">COST", "RESULT"]
detach_option = click.option("--detach", is_flag=True, help="Print the task's id, and return at once.")


@command("zoo tasks", "zoo tasks --all scribe")
@click.argument("soul", required=False)
@click.option("--all", "finished", is_flag=True, help="Finished ones too. `zoo chat SOUL --task ID` takes one up.")
@click.option("-n", "--limit", type=click.IntRange(1, 10**6), default=100, show_default=True, help="How many.")
@json_option
def tasks(home: Home, soul: str | None, finished: bool, limit: int, as_json: bool) -> None:
    """List the open tasks, oldest first."""
    store, hold_on = read_tasks(home)
    found = store.latest(hold_on, soul and soul_named(home, soul), limit, finished=finished)
    empty = "No tasks yet. Try `zoo ask`." if finished else "No task is open. `zoo tasks --all` lists finished ones."
    show_list(found, as_json, _HEADINGS, _cells, empty)


@command("zoo task 3f9a")
@click.argument("id")
@json_option
def task(home: Home, id: str, as_json: bool) -> None:
    """Show a task, as a tree of its runs. Any start of its id will do."""
    store, hold_on = read_tasks(home)
    found = store.get(id, hold_on)
    if as_json:
        show_json(found)
        return
    waits = f", waiting for {found['waiting_for']}" if found["waiting_for"] else ""
    state = waits.removeprefix(", ") if found["state"] == "waiting" else found["state"] + waits
    spent = f"{found['tokens']:,} tokens" + (f", {dollars(found['cost'])}" if found["cost"] else "")
    show(f"Task {short(found['id'])}: {found['title']}")
    show(f"{found['asker']} asked {found['soul']} {relative(found['opened'])}; {state}; {spent}")
    for label, source in found["label_sources"].items():
        show(f"Labelled {label}: it has read {source}")
    if found["runs"]:
        write("\n".join(["", *table(_RUN_HEADINGS, map(_run_cells, found["runs"])), ""]))
    if found["result"]:
        show("")
        show_reply(found["result"])
    if found["error"]:
        show(f"\nError: {found['error']}")
    if found["waiting_for"]:
        say(advice(short(found["id"]), found["soul"], found["waiting_for"], found["approvals"], found["question"]))


@command("zoo cancel 3f9a")
@click.argument("id")
@json_option
def cancel(home: Home, id: str, as_json: bool) -> None:
    """End a task everywhere: its runs, helpers, queued signals and approvals."""
    found = call(home, TaskApi.cancel_task, id=id)
    if as_json:
        show_json(found)
    else:
        show(f"Task {short(found['id'])} is cancelled. What it had done by then stays done.")


@command("zoo retry 3f9a")
@click.argument("id")
@detach_option
@json_option
def retry(home: Home, id: str, detach: bool, as_json: bool) -> int:
    """Run a finished task's latest request again from its start, and follow it."""
    found = call(home, TaskApi.retry_task, id=id)
    if detach:
        show_detached(found, as_json)
        return 0
    return int(Following(home, as_json, found["id"], found["request"]).to_its_end()["outcome"] != "ok")


def show_detached(task: Task, as_json: bool) -> None:
    if as_json:
        show_json(task)
    else:
        show(short(task["id"]))
        say(f"See `zoo task {short(task['id'])}`.")


def read_tasks(home: Home) -> tuple["TaskStore", "HoldOn"]:
    """Open the record of tasks, which needs no Prime."""
    from bridges.flow import store as flow
    from prime.history.tasks import SCHEMA, TaskStore, stored_holds

    if not ((db := database(home)).has(SCHEMA) and db.has(flow.SCHEMA)):
        raise ZooError("the Zoo has not run since it was upgraded; `zoo up` makes tasks of its history")
    return TaskStore.reading(db), stored_holds(db) if supervisor_pid(home) else lambda soul: "down"


def _cells(task: Task) -> list[object]:
    waits = f"(for {task['waiting_for']}) " if task["state"] in OPEN and task["waiting_for"] else ""
    spent = [task["tokens"], dollars(task["cost"]) if task["cost"] else ""]
    when = clock_time(task["updated"])
    return [short(task["id"]), when, task["soul"], Word(task["state"]), *spent, waits + task["title"]]


def _run_cells(run: TaskRun) -> list[object]:
    soul = f"{'│' * (run['depth'] - 1)}└ {run['soul']}" if run["depth"] else run["soul"]
    spent = [run["tokens"], dollars(run["cost"]) if run["cost"] else ""]
    outcome = Word(run["outcome"] or "running")
    return [run["id"], clock_time(run["started"]), soul, outcome, *spent, run["error"] or run["reply"]]
