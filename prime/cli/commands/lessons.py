"""The commands that correct a soul, and that look after what the fleet has learned."""

import os
from datetime import datetime
from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from bridges.learning.api import BreakerApi, LessonApi, ListedLesson
from prime.cli.decorators import command, group, json_option
from prime.cli.home import present_root, settings_of
from prime.cli.output import say, show, show_json, show_list
from prime.cli.stdin import read_input
from prime.control.client import Client, call
from zoolib.errors import NotRunning

if TYPE_CHECKING:
    from bridges.learning.banks import Banks

lessons = group("lessons", "What the fleet has learned.", "zoo lessons list", "zoo lessons retract p-3fa9c1d20b")
breaker = group("breaker", "The circuit breaker, which trips after failed turns in a row.", "zoo breaker clear scribe")


@command('zoo correct scribe "Write dates as YYYY-MM-DD."')
@click.argument("soul")
@click.argument("text", nargs=-1, required=True)
@json_option
def correct(home: Home, soul: str, text: tuple[str, ...], as_json: bool) -> None:
    """Correct one soul, and print the id of the lesson. Every soul gets it when it bears on a prompt."""
    words = read_input() if text == ("-",) else " ".join(text)
    lesson = call(home, LessonApi.correct, soul=soul, text=words)
    if as_json:
        show_json(lesson)
        return
    show(lesson["id"])
    if lesson["strikes"] > 1:
        say(
            f"That is strike {lesson['strikes']}."
            + (" The lesson is hot: it is now in every prompt." if lesson["hot"] else "")
        )


@command("zoo lessons list", 'zoo lessons list "release dates" --json', name="list", under=lessons)
@click.argument("query", nargs=-1)
@click.option("-n", "--limit", type=click.IntRange(1, 10**6), default=500, show_default=True, help="How many.")
@json_option
def list_lessons(home: Home, query: tuple[str, ...], limit: int, as_json: bool) -> None:
    """List the lessons in force, newest first; or search them."""
    try:
        found = call(home, LessonApi.lessons, query=" ".join(query), limit=limit)
    except NotRunning:
        found = _banks(home).lessons(" ".join(query), limit)
    empty = "No lesson bears on that." if query else 'No lessons yet. Try `zoo correct scribe "…"`.'
    show_list(found, as_json, ["ID", "DATE", ">STRIKES", "FOR", "SOURCE", "LESSON"], _cells, empty)
    if len(found) == limit:
        say(f"These are the first {limit}; -n shows more.")


@command("zoo lessons retract p-3fa9c1d20b", under=lessons)
@click.argument("id")
def retract(home: Home, id: str) -> None:
    """Take a lesson out of every prompt from now on."""
    say(f"Retracted: {call(home, LessonApi.retract_lesson, id=id)['text']}")


@command("zoo lessons share p-3fa9c1d20b", under=lessons)
@click.argument("id")
def share(home: Home, id: str) -> None:
    """Give a lesson that stays with one soul to the whole fleet, and to any fleet that shares its bank."""
    lesson = call(home, LessonApi.share_lesson, id=id)
    say(f"The fleet has it as {lesson['id']}: {lesson['text']}")


@command("zoo lessons forget p-3fa9c1d20b", under=lessons)
@click.argument("id")
def forget(home: Home, id: str) -> None:
    """Erase the text of a lesson, in force or retracted, wherever the Zoo put it."""
    ids = Client(home, timeout=None).call(LessonApi.forget_lesson, id=id)
    say(f"Erased {', '.join(ids)}. What was said in a conversation stays there, and earlier backups are unchanged.")


@command("zoo lessons report", "zoo lessons report --day 2026-01-31", under=lessons)
@click.option("--day", type=click.DateTime(["%Y-%m-%d"]), help="[default: today]")
@json_option
def report(home: Home, day: datetime | None, as_json: bool) -> None:
    """Print one day's corrections, lessons and turns."""
    from bridges.learning.reports import daily_report

    zone = settings_of(home).zone
    text = daily_report(_banks(home).fleet, date := (day or datetime.now(zone)).date(), zone)
    if as_json:
        show_json({"day": str(date), "text": text})
    else:
        show(text, end="")


@command("zoo lessons check", "FLEET_HOOKS_SPEC_STRICT=1 zoo lessons check", under=lessons)
@json_option
def check(home: Home, as_json: bool) -> int:
    """List the bank's records that break their schemas. Under FLEET_HOOKS_SPEC_STRICT=1 any is a failure."""
    bank = _banks(home).fleet
    faults = [
        {"file": ledger.path, "record": number, "fault": line.fault}
        for ledger in bank.ledgers.values()
        for number, line in enumerate(ledger.lines(), 1)
        if line.fault
    ]
    show_list(faults, as_json, ["FILE", ">RECORD", "FAULT"], lambda fault: [*fault.values()], "Every record is valid.")
    return int(bank.strict and bool(faults))


@command("zoo breaker clear scribe", under=breaker)
@click.argument("soul")
def clear(home: Home, soul: str) -> None:
    """Let a soul work as usual again."""
    say("Cleared." if call(home, BreakerApi.clear_breaker, soul=soul) else "Its breaker had not tripped.")


def _banks(home: Home) -> "Banks":
    from bridges.learning.banks import Banks
    from bridges.learning.ledger import STRICT

    if not (root := present_root(home, "learnings")).is_dir():
        raise NotRunning(f"there is no bank in {root} yet; start the Zoo with `zoo up`")
    return Banks(settings_of(home).paths.under(home), strict=os.environ.get(STRICT) == "1")


def _cells(lesson: ListedLesson) -> list[object]:
    strikes = f"{'hot ' if lesson['hot'] else ''}{lesson['strikes']}"
    return [
        lesson["id"],
        lesson["ts"][:10],
        strikes,
        lesson["only"] or "all",
        lesson["source"].removeprefix("the "),
        lesson["text"],
    ]
