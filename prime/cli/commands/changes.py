"""Reading what a task has changed in the granted folders, and taking it back."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from bridges.changes.api import ChangesApi, Undone
from bridges.host.paths import Home
from prime.cli.commands.tasks import read_tasks
from prime.cli.decorators import command, json_option
from prime.cli.home import database, roots_of, settings_of
from prime.cli.output import clock_time, paint, say, show, show_json, show_list, write
from prime.control.client import Client
from prime.home.locks import supervisor_pid
from zoolib.errors import UsageError, ZooError
from zoolib.text import counted, visible

if TYPE_CHECKING:
    from bridges.changes.diff import Shown
    from bridges.changes.store import Store

MOST_NAMED = 50
MOST_RUNS = 1000
_COLOURS = {"+": "ok", "-": "failed", "@": "busy"}


@command("zoo changes", "zoo changes 3f9a", "zoo changes 3f9a --all --json")
@click.argument("id", required=False)
@click.option("--all", "everything", is_flag=True, help="Include .git, and in the list runs outside any task.")
@json_option
def changes(home: Home, id: str | None, everything: bool, as_json: bool) -> None:
    """Show a task's changes to files as a unified diff. With no ID, list the latest tasks that made any."""
    from bridges.changes.diff import shown
    from identities.secrets import Mask
    from prime.home.secrets import secret_store

    if supervisor_pid(home):
        with suppress(ZooError):  # What is recorded can be read while Prime is frozen, too.
            Client(home, timeout=10).call(ChangesApi.record_changes)
    store = _store(home)
    if id is None:
        show_list(
            store.latest(MOST_NAMED, with_runs=everything) if store else [],
            as_json,
            ["TASK", "CHANGED", "SOULS", "FOLDERS"],
            lambda row: [_short(row["task"]), clock_time(row["changed"]), row["souls"], row["folders"]],
            "No task has changed a file yet.",
        )
    elif (task := _task(home, store, id)) and store:
        (mask := Mask()).learn(secret_store(roots_of(home)).read().values())
        _print(shown(store, task, mask), everything, as_json)


@command("zoo undo 3f9a", "zoo undo 3f9a --keep blog/README.md", "zoo undo 3f9a --redo")
@click.argument("id")
@click.option("--keep", multiple=True, metavar="PATH", help="Leave this file or folder as it is.")
@click.option("--force", is_flag=True, help="Overwrite later edits too. --redo brings them back.")
@click.option("--redo", is_flag=True, help="Take back the undo.")
@json_option
def undo(home: Home, id: str, keep: tuple[str, ...], force: bool, redo: bool, as_json: bool) -> int:
    """Take back a task's changes to files. If that would overwrite a later edit, nothing is changed."""
    if (task := _task(home, _store(home), id)) is None:
        done: Undone = {"task": id, "undone": 0, "conflicts": [], "left": []}
    else:
        done = _undo(home, task, list(map(visible, keep)), force, redo)
    if as_json:
        show_json(done)
    elif done["conflicts"]:
        say("zoo: nothing was changed, since that could overwrite what is not this task's:")
        for each in done["conflicts"][:MOST_NAMED]:
            say(f"  {each['path']}: {each['why']}")
        if more := len(done["conflicts"][MOST_NAMED:]):
            say(f"  and {more:,} more; --json lists all")
        say("Leave a path out with --keep PATH, or go on with --force.")
    elif task:
        for each in done["left"][:MOST_NAMED]:
            say(f"Left {each['path']}: {each['why']}.")
        back = "" if redo else f" `zoo undo {_short(task)} --redo` brings them back."
        did = f"{'Redid' if redo else 'Undid'} the changes to {counted(done['undone'], 'path')}.{back}"
        show(did if done["undone"] else f"Nothing is left to {'redo' if redo else 'undo'}.")
    return int(bool(done["conflicts"]))


def _undo(home: Home, task: str, keep: list[str], force: bool, redo: bool) -> Undone:
    """Ask Prime to undo a task. If the Zoo is down, do it here, and keep it from starting meanwhile."""
    from prime.supervision.launch import exclusively

    with exclusively(home):
        if not supervisor_pid(home):
            from bridges.changes.while_down import undo_while_down

            return undo_while_down(roots_of(home), settings_of(home).changes, task, keep, force=force, redo=redo)
    return Client(home, timeout=None).call(ChangesApi.undo, task=task, keep=keep, force=force, redo=redo)


def _store(home: Home) -> "Store | None":
    from bridges.changes.store import Store, store_path

    return Store(path, readonly=True) if (path := store_path(roots_of(home))).exists() else None


def _task(home: Home, store: "Store | None", id: str) -> str | None:
    """Give the whole id of the task that is meant. If it has no changes, say so."""
    from prime.history.runs import Runs

    if not (start := id.strip()) or not start.isprintable():
        raise UsageError("give a task's id; `zoo changes` lists those that have changed files")
    try:
        start = read_tasks(home)[0].named(start)
        _tell_of_memories(home, start)
    except UsageError:  # A duty's changes may belong to no task. A short start could be that of another task.
        if not (store and (len(start) >= 8 or start.startswith("run-")) and store.task_named(start)):
            raise
    if store and (task := store.task_named(start)):
        return task
    if any(run["files"] for run in Runs(database(home)).of_task(start, MOST_RUNS)):
        raise ZooError(
            "this task wrote files, but no change of it is on record: it changed nothing, or the record was pruned, "
            "or left behind by a restore. Nothing can be shown or undone"
        )
    say("This task has changed no file, or its record has been pruned.")
    return None


def _tell_of_memories(home: Home, task: str) -> None:
    from bridges.memory.changes import ChangeLog
    from prime.history.runs import Runs

    db = database(home)
    runs = [run["id"] for run in Runs(db).of_task(task, MOST_RUNS)]
    if ids := ChangeLog(db).made_by(runs)[:MOST_NAMED]:
        commands = "; ".join(f"zoo memory undo {id}" for id in ids)
        say(f"The task also changed memories, which this leaves out. See `zoo memory log`, and to undo: {commands}")


def _print(found: Iterable["Shown"], with_git: bool, as_json: bool) -> None:
    actions, in_git, souls, undone = Counter[str](), 0, dict[str, None](), 0
    for change in found:
        if as_json:
            show_json(change)
            continue
        undone += change["undone"]
        souls |= {f"{maker['soul']} in run {maker['run']}": None for maker in change["made_by"]}
        if "/.git/" in change["path"] and change["action"] != "denied" and not with_git:
            in_git += 1
            continue
        actions[change["action"]] += 1
        if change["action"] == "denied":
            write("# The next change was denied and put back, since its path is protected.\n")
        elif change["unsure"]:
            write("# Another task, or you, may have made the next change.\n")
        write("".join(paint(line, _COLOURS.get(line[:1])) + "\n" for line in change["diff"].split("\n")[:-1]))
    if not as_json:
        parts = [f"{count:,} {action}" for action, count in actions.items()]
        parts += [f"{in_git:,} inside .git, which --all shows"] if in_git else []
        state = f"; {undone:,} undone" if undone else ""
        say(f"({', '.join(parts)}; by {', '.join(souls)}{state})" if parts else "This task's changes cancel out.")


def _short(task: str) -> str:
    return task if task.startswith("run-") else task[:8]
