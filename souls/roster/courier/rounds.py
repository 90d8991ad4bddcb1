"""Reports overdue requests and dead letters. Queues are durable, so nothing needs to be sent again."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from typing import Literal, TypeVar

from bridges.fleet.api import (
    DeadLetter,
    Route,
    Unanswered,
)
from bridges.fleet.capability import FleetFacts
from souls.roster import markdown
from souls.roster.habits import fingerprint, read, send_once, use, write
from souls.work import Work
from zoolib.errors import Busy, Denied, UsageError

DEAD_LETTERS = "wiki/post/dead-letters.md"
LETTERS_KEPT = 200
MOST_ALERTS = 20
FIXES = {"paused": "zoo resume {}", "stopped": "zoo start {}", "failed": "zoo restart {}"}

R = TypeVar("R", bound=Route)


def chase(work: Work) -> str:
    souls = use(work, FleetFacts.fleet_directory)
    states = {soul["name"]: soul["state"] for soul in souls}
    due = work.now.timestamp() - 60 * work.options["patience_minutes"]
    waiting = use(work, FleetFacts.fleet_mail, after=work.memory.get("letter", 0))["unanswered"]
    overdue = [request for request in waiting if request["since"] <= due and request["to"] != work.name]
    explained = {soul["name"] for soul in souls if soul["has_fault"]}
    lines = []
    for soul, requests in list(_grouped(overdue, "to").items())[:MOST_ALERTS]:
        lines.append(text := _why_it_waits(work, soul, states.get(soul), requests))
        if soul not in explained:
            work.alert(f"unanswered-{soul}", text)
        new = [request for request in requests if fingerprint(request["id"]) not in work.memory.get("chased", [])]
        for sender in _grouped(new, "from").keys() & states.keys():
            _tell(work, sender, "unanswered", text)
    work.memory["chased"] = [fingerprint(request["id"]) for request in overdue]
    return "\n".join(lines) or "No request is overdue."


def sort_dead_letters(work: Work) -> str:
    """Enter each new dead letter in the wiki, and tell the soul that sent it."""
    letters = use(work, FleetFacts.fleet_mail, after=work.memory.get("letter", 0))["dead"]
    if not letters:
        return "No new dead letters."
    entries = [line[2:] for line in (read(work, DEAD_LETTERS) or "").split("\n") if line.startswith("- ")]
    entries = list(dict.fromkeys([*entries, *(_entry(work, letter) for letter in letters)]))[-LETTERS_KEPT:]
    about = "Signals that could not be delivered. `zoo signals --dead` shows what they said."
    write(work, DEAD_LETTERS, markdown.page("Dead letters", about, markdown.bullets(entries, LETTERS_KEPT)))
    souls = {soul["name"] for soul in use(work, FleetFacts.fleet_directory)}
    for sender, lost in _grouped(letters, "from").items():
        if sender in souls:
            last = f"The last was for {lost[-1]['to']}: {lost[-1]['reason']}"
            _tell(
                work,
                sender,
                "undelivered",
                f"{markdown.counted(len(lost), 'signal')} of yours went undelivered. {last}",
            )
    work.memory["letter"] = letters[-1]["letter"]
    return f"Entered {markdown.counted(len(letters), 'dead letter')} in {DEAD_LETTERS}."


def _why_it_waits(work: Work, soul: str, state: str | None, requests: list[Unanswered]) -> str:
    if state is None:
        why = "Check the link to its Zoo." if "@" in soul else "It is switched off."
    else:
        why = f"It is {state}; run `{FIXES.get(state, 'zoo inspect {}').format(soul)}`."
    since = _when(work, requests[0]["since"])
    return f"{soul} has left {markdown.counted(len(requests), 'request')} unanswered since {since}. {why}"


def _tell(work: Work, sender: str, cause: str, text: str) -> None:
    if sender != work.name:
        with suppress(Denied, Busy, UsageError):  # The operator has been told in any case.
            send_once(work, "alert", sender, cause=cause, text=text)


def _entry(work: Work, letter: DeadLetter) -> str:
    what = f"{letter['signal']} from {letter['from']} to {letter['to']}: {letter['reason']}"
    return f"{_when(work, letter['at'])} letter {letter['letter']}: {markdown.inert(what)}"


def _when(work: Work, moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, work.now.tzinfo):%Y-%m-%d %H:%M}"


def _grouped(envelopes: list[R], key: Literal["from", "to"]) -> dict[str, list[R]]:
    groups = defaultdict(list)
    for envelope in envelopes:
        groups[envelope[key]].append(envelope)
    return groups
