"""Giving a soul work, and reading what came of it."""

import sys
from pathlib import Path

import click

from bridges.host.messages import RunRecord
from bridges.host.paths import Home
from prime.cli.commands.tasks import detach_option, show_detached
from prime.cli.decorators import command, json_option
from prime.cli.following import Following, read_line
from prime.cli.home import database, soul_named
from prime.cli.output import Word, clock_time, say, show_json, show_list
from prime.cli.stdin import is_waiting, read_input
from prime.control.api import InspectApi, RunApi, TaskApi
from prime.control.client import Client, call
from zoolib.errors import ZooError
from zoolib.text import dollars

RUN_HEADINGS = [">RUN", "STARTED", "SOUL", "TRIGGER", "OUTCOME", ">TOKENS", ">COST", "RESULT"]


def run_cells(run: RunRecord) -> list[object]:
    trigger = run["trigger"] + (f" ({run['missed']} missed)" if run["missed"] else "")
    result = run["error"] or run["reply"]
    spent = [run["tokens"], dollars(run["cost"]) if run["cost"] else ""]
    return [run["id"], clock_time(run["started"]), run["soul"], trigger, Word(run["outcome"] or ""), *spent, result]


@command("zoo runs", "zoo runs scribe -n 100 --json")
@click.argument("soul", required=False)
@click.option("-n", "--limit", type=click.IntRange(1, 10**6), default=50, show_default=True, help="How many.")
@json_option
def runs(home: Home, soul: str | None, limit: int, as_json: bool) -> None:
    """List the latest runs, oldest first."""
    from prime.history.runs import Runs

    found = Runs(database(home)).recent(soul and soul_named(home, soul), limit)
    show_list(found, as_json, RUN_HEADINGS, run_cells, "No runs yet. Try `zoo run sentry`.")


_task_option = click.option("--task", metavar="ID", help="Go on with the conversation of an earlier task.")


@command('zoo ask scribe "What happened today?"', "zoo ask sage - < question.txt", 'zoo ask sage --task 3f9a "Why?"')
@click.argument("soul")
@click.argument("text", nargs=-1, required=True)
@click.option("--attach", metavar="FILE", multiple=True, type=Path, help="Hand it an image or a document. Repeatable.")
@_task_option
@detach_option
@json_option
def ask(
    home: Home,
    soul: str,
    text: tuple[str, ...],
    attach: tuple[Path, ...],
    task: str | None,
    detach: bool,
    as_json: bool,
) -> int:
    """Give a soul a task, follow it to its end, and print the result. Ctrl-C cancels it."""
    from prime.cli.staging import staged

    question, thread = read_input() if text == ("-",) else " ".join(text), _thread_of(home, task)
    if text != ("-",) and is_waiting():
        say("What you piped in is not sent. Give `-` in place of the text, or hand over a file with --attach.")
    if detach:
        with staged(home, attach) as files:
            show_detached(call(home, RunApi.detach, soul=soul, text=question, thread=thread, files=files), as_json)
        return 0
    following = Following(home, as_json)
    try:
        with staged(home, attach) as files:
            return int(following.ask(soul, question, thread, files)["outcome"] != "ok")
    except ZooError as error:
        if as_json:
            unstarted = {"id": None, "soul": soul, "trigger": "operator", "outcome": "failed", "error": str(error)}
            show_json(unstarted | {"reply": "", "tokens": 0, "cost": 0, "files": [], "task": following.task or None})
        raise


@command("zoo chat scribe", "zoo chat scribe --task 3f9a")
@click.argument("soul")
@_task_option
def chat(home: Home, soul: str, task: str | None) -> int:
    """Talk with a soul. Ctrl-C cancels a reply, and Ctrl-D leaves."""
    name, thread = soul if "@" in soul else call(home, InspectApi.inspect, soul=soul)["name"], _thread_of(home, task)
    outcomes = set[str | None]()
    while line := read_line("you> "):
        following = Following(home, as_json=False)
        try:
            if line.strip():
                outcomes.add(following.ask(name, line.strip(), thread)["outcome"])
        except KeyboardInterrupt:
            say("\n(cancelled)")
        thread = following.task or thread
    return int(bool(outcomes - {"ok"}) and not sys.stdin.isatty())  # A person has seen each failure.


@command("zoo run sentry", 'zoo run forger --data \'{"recipe": "site"}\'')
@click.argument("soul")
@click.option("--data", default="{}", metavar="JSON", help="An object that the duty gets as `work.request`.")
@json_option
def run(home: Home, soul: str, data: str, as_json: bool) -> int:
    """Run a soul's duty now, and wait for it."""
    from prime.cli.commands.signals import parse_data

    found = Client(home, timeout=None).call(RunApi.run_duty, soul=soul, data=parse_data(data))
    Following(home, as_json).conclude(found)
    return int(found["outcome"] != "ok")


def _thread_of(home: Home, task: str | None) -> str | None:
    return None if task is None else call(home, TaskApi.task, id=task)["id"]
