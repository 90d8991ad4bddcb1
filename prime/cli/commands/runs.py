"""Giving a soul work, and reading what came of it."""

import sys

import click

from bridges.host.messages import ReplyPiece, RunRecord, RunSummary, failure_of
from bridges.host.paths import Home
from prime.cli.decorators import command, json_option
from prime.cli.home import database, soul_named
from prime.cli.output import Word, clock_time, say, show, show_json, show_list
from prime.cli.stdin import read_input
from prime.control.api import InspectApi, RunApi
from prime.control.client import Client, call
from zoolib.errors import ZooError
from zoolib.text import decode, dollars, not_yet_shown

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


@command('zoo ask scribe "What happened today?"', "zoo ask sage - < question.txt")
@click.argument("soul")
@click.argument("text", nargs=-1, required=True)
@json_option
def ask(home: Home, soul: str, text: tuple[str, ...], as_json: bool) -> int:
    """Put a question to a soul's model, in a new conversation. Ctrl-C cancels it."""
    question = read_input() if text == ("-",) else " ".join(text)
    return int(_converse(home, soul, question, None, as_json)["outcome"] != "ok")


@command("zoo chat scribe")
@click.argument("soul")
def chat(home: Home, soul: str) -> None:
    """Talk with a soul. Ctrl-C cancels a reply, and Ctrl-D leaves."""
    name, thread = soul if "@" in soul else call(home, InspectApi.inspect, soul=soul)["name"], None
    while True:
        if sys.stdin.isatty():
            click.echo("you> ", nl=False, err=True)
        if not (line := decode(sys.stdin.buffer.readline(1 << 20))):
            return
        try:
            if line.strip():
                thread = _converse(home, name, line.strip(), thread, as_json=False)["thread"]
        except KeyboardInterrupt:
            say("\n(cancelled)")


@command("zoo run sentry", 'zoo run forger --data \'{"recipe": "site"}\'')
@click.argument("soul")
@click.option("--data", default="{}", metavar="JSON", help="An object that the duty gets as `work.request`.")
@json_option
def run(home: Home, soul: str, data: str, as_json: bool) -> int:
    """Run a soul's duty now, and wait for it."""
    from prime.cli.commands.signals import parse_data

    found = Client(home, timeout=None).call(RunApi.run_duty, soul=soul, data=parse_data(data))
    _print_run(found, as_json, streamed="")
    return int(found["outcome"] != "ok")


def _converse(home: Home, soul: str, text: str, thread: str | None, as_json: bool) -> RunSummary:
    streamed: dict[int, str] = {}

    def on_text(piece: ReplyPiece) -> None:
        if streamed and piece["run"] not in streamed:
            say("\n(the soul crashed, and starts its answer again)")
        streamed[piece["run"]] = streamed.get(piece["run"], "") + piece["text"]
        show(piece["text"], end="")

    try:
        found = Client(home, timeout=None).call(
            RunApi.ask, soul=soul, text=text, emit=(lambda _: None) if as_json else on_text, thread=thread
        )
    except ZooError as error:
        if as_json:
            unstarted = {"id": None, "soul": soul, "trigger": "operator", "outcome": "failed", "error": str(error)}
            show_json(unstarted | {"reply": "", "tokens": 0, "cost": 0, "files": []})
        raise
    _print_run(found, as_json, streamed.get(found["id"], ""))
    return found


def _print_run(run: RunSummary, as_json: bool, streamed: str) -> None:
    if as_json:
        show_json(run)
    elif streamed or run["reply"]:
        rest = not_yet_shown(run["reply"] or "", streamed)
        rest = f"\n{rest}" if rest and streamed else rest
        show(rest, end="" if (streamed + rest).endswith("\n") else "\n")
    if run["outcome"] != "ok":
        say(f"zoo: run {failure_of(run)}")
    elif not as_json:
        wrote = f"; wrote {', '.join(run['files'][:5])}" if run["files"] else ""
        cost = f", {dollars(run['cost'])}" if run["cost"] else ""
        say(f"(run {run['id']}: ok, {run['tokens']:,} tokens{cost}{wrote})")
