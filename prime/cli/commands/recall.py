"""Looking into what souls know and did: memories, facts, and a run played again."""

import json

import click

from bridges.dataspace.api import DataspaceApi
from bridges.host.paths import Home
from bridges.memory.api import MemoryApi
from prime.cli.decorators import command, json_option
from prime.cli.output import say, show, show_json, show_list
from prime.control.api import ReplayApi
from prime.control.client import Client, call


@command('zoo recall scribe "when is the release?"')
@click.argument("soul")
@click.argument("query", nargs=-1, required=True)
@json_option
def recall(home: Home, soul: str, query: tuple[str, ...], as_json: bool) -> None:
    """Search a soul's memories, and those shared with it."""
    found = call(home, MemoryApi.memories, soul=soul, query=" ".join(query))
    show_list(found, as_json, ["MEMORY", "TEXT"], lambda m: [m["name"], m["text"]], "No memory bears on that.")


@command("zoo facts", "zoo facts schedule --json")
@click.argument("kind", required=False)
@json_option
def facts(home: Home, kind: str | None, as_json: bool) -> None:
    """List the facts in the dataspace, or those of one kind."""

    def cells(fact: dict[str, object]) -> list[object]:
        rest = {key: value for key, value in fact.items() if key not in ("kind", "by")}
        return [fact.get("kind"), fact["by"], json.dumps(rest, ensure_ascii=False)]

    found = call(home, DataspaceApi.facts, pattern={"kind": kind} if kind else {})
    show_list(found, as_json, ["KIND", "BY", "FACT"], cells, "No facts match.")


@command("zoo replay 42", "zoo replay 42 --json")
@click.argument("run", type=int)
@json_option
def replay(home: Home, run: int, as_json: bool) -> int:
    """Play a run again from its record, with no model and no effects. Exits with 1 if it goes differently."""
    found = Client(home, timeout=120).call(ReplayApi.replay, run=run)
    if as_json:
        show_json(found)
        return int(found["diverged"])
    rows = [
        [step["call"], "yes" if step["same"] else "NO", step["recorded"] or step["replayed"]] for step in found["steps"]
    ]
    show_list(rows, False, [">CALL", "MATCH", "WHAT"], list, "It made no calls.")
    show(f"\n{found['error'] or found['reply']}")
    for difference in found["divergences"]:
        show(f"\nDiverged at {difference['at']}:")
        show(f"  recorded: {difference['recorded'] or '(nothing)'}")
        show(f"  replayed: {difference['replayed'] or '(nothing)'}")
    say(f"Run {run} {'diverged' if found['diverged'] else 'was reproduced exactly'}.")
    return int(found["diverged"])
