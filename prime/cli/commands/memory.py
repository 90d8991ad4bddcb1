"""The commands that show and change what a soul remembers."""

import click

from bridges.host.paths import Home
from bridges.memory.api import ListedEntry, MemoryApi, MemoryChange
from prime.cli.decorators import command, group, json_option
from prime.cli.output import Whole, clock_time, say, show_list
from prime.control.client import call
from zoolib.errors import UsageError

memory = group("memory", "What a soul remembers, and how that has changed.", "zoo memory list sage", "zoo memory log")
limit_option = click.option(
    "-n", "--limit", type=click.IntRange(1, 10**6), default=200, show_default=True, help="How many."
)


@command("zoo memory list sage", name="list", under=memory)
@click.argument("soul")
@limit_option
@json_option
def list_entries(home: Home, soul: str, limit: int, as_json: bool) -> None:
    """List a soul's memories, entry by entry."""

    def cells(entry: ListedEntry) -> list[object]:
        return [entry["name"], "always" if entry["in_every_prompt"] else "by search", Whole(entry["text"])]

    found = call(home, MemoryApi.memory_entries, soul=soul, limit=limit)
    show_list(found, as_json, ["MEMORY", "SHOWN", "ENTRY"], cells, f'No memories yet. Try `zoo memory add {soul} "…"`.')
    if len(found) == limit:
        say(f"These are the first {limit}; -n shows more.")


@command('zoo memory add sage "I cannot eat peanuts."', 'zoo memory add sage --to garden "Tulips."', under=memory)
@click.argument("soul")
@click.argument("text", nargs=-1, required=True)
@click.option("--to", "name", default="USER", show_default=True, help="The memory. USER and MEMORY are always shown.")
def add(home: Home, soul: str, text: tuple[str, ...], name: str) -> None:
    """Add an entry."""
    _report(call(home, MemoryApi.change_memory, soul=soul, old="", new=" ".join(text), name=name))


@command('zoo memory edit sage peanuts "I cannot eat peanuts or shellfish."', under=memory)
@click.argument("soul")
@click.argument("words")
@click.argument("text", nargs=-1, required=True)
def edit(home: Home, soul: str, words: str, text: tuple[str, ...]) -> None:
    """Put TEXT in the place of the one entry that has WORDS."""
    if not (words and any(text)):
        raise UsageError("give words of the entry, and its new text; `zoo memory forget` removes one")
    _report(call(home, MemoryApi.change_memory, soul=soul, old=words, new=" ".join(text), name="USER"))


@command("zoo memory forget sage peanuts", under=memory)
@click.argument("soul")
@click.argument("words", nargs=-1, required=True)
def forget(home: Home, soul: str, words: tuple[str, ...]) -> None:
    """Remove the one entry that has WORDS."""
    _report(call(home, MemoryApi.change_memory, soul=soul, old=" ".join(words), new="", name="USER"))


@command("zoo memory log", "zoo memory log sage --json", under=memory)
@click.argument("soul", required=False)
@limit_option
@json_option
def log(home: Home, soul: str | None, limit: int, as_json: bool) -> None:
    """List what was added, corrected and forgotten, newest first."""

    def cells(change: MemoryChange) -> list[object]:
        by = "you" if change["run"] is None else f"run {change['run']}"
        return [change["id"], clock_time(change["time"]), change["soul"], by, change["name"], Whole(_told(change))]

    found = call(home, MemoryApi.memory_changes, soul=soul or "", limit=limit)
    show_list(found, as_json, [">ID", "TIME", "SOUL", "BY", "MEMORY", "CHANGE"], cells, "No memory has changed.")


@command("zoo memory undo 7", under=memory)
@click.argument("id", type=int)
def undo(home: Home, id: int) -> None:
    """Take back one change of `zoo memory log`."""
    _report(call(home, MemoryApi.undo_memory_change, id=id))


def _report(changes: list[MemoryChange]) -> None:
    for change in changes:
        say(f"In {change['name']}, {_told(change)}\n`zoo memory undo {change['id']}` takes that back.")
    if not changes:
        say("That entry is there already.")


def _told(change: MemoryChange) -> str:
    old, new = change["old"], change["new"]
    return f"corrected: {old} → {new}" if old and new else f"added: {new}" if new else f"forgot: {old}"
