"""Renders the bank for people to read: `patterns.md`, and a report on each day."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo

from bridges.host.messages import Json, Lesson
from bridges.learning.bank import Bank
from bridges.learning.journals import generations
from zoolib.folder import Missing
from zoolib.text import one_line

HEADING = "# Lessons\n\nRendered by the Zoo from `patterns.jsonl`. Edits here are lost.\n"
MAX_RENDERED = 2000
MAX_REPORT_BYTES = 256 << 20


def render_patterns(bank: Bank) -> None:
    """Write `patterns.md`. One that someone else wrote is kept, as `patterns.before-zoo.md`."""
    lessons = sorted(bank.lessons(limit=MAX_RENDERED), key=lambda lesson: not lesson["hot"])
    with suppress(Missing), bank.folder.open("patterns.md") as file:
        if file.read(len(HEADING)) != HEADING.encode() and not bank.folder.exists("patterns.before-zoo.md"):
            bank.folder.move("patterns.md", "patterns.before-zoo.md")
    bank.folder.write("patterns.md", f"{HEADING}\n{''.join(map(_item, lessons))}".encode(), sync=False)


def drop_from_reports(bank: Bank, ids: list[str]) -> None:
    """Take these lessons out of the reports of all days."""
    marks = [f"({_plain(id)}; from ".encode() for id in ids]
    if not (marks and bank.folder.exists("reports")):
        return
    for entry in bank.folder.entries("reports"):
        if not entry.is_dir and entry.size <= MAX_REPORT_BYTES:
            lines = bank.folder.read(entry.path, MAX_REPORT_BYTES).splitlines(keepends=True)
            kept = [line for line in lines if not any(mark in line for mark in marks)]
            if kept != lines:
                bank.folder.write(entry.path, b"".join(kept))


def daily_report(bank: Bank, day: date, zone: tzinfo) -> str:
    nearby = re.compile("|".join(str(day + timedelta(days)) for days in (-1, 0, 1)).encode())

    def records(kind: str) -> Iterable[Json]:
        lines = (line for ledger in generations(bank.ledgers[kind]) for line in ledger.lines(only=nearby))
        return (line.record for line in lines if line.record and not line.fault and is_today(line.record["ts"]))

    def is_today(moment: str) -> bool:
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(moment).astimezone(zone).date() == day
        return False

    turns, endings = Counter[str](), {}
    for record in records("acp-metrics"):
        turns.update(filter(None, [record.get("outcome")]))
        endings[record["agent"], record["session_id"]] = record["conversation"]
    patterns = list(records("patterns"))
    new = {record["id"] for record in patterns}
    figures = {
        "Corrections": _tally(Counter(record["agent"] for record in records("strikes"))),
        "Missed learnings": _tally(Counter(record["agent"] for record in records("missed-learnings"))),
        "Retractions": sum(record.get("status") == "retracted" for record in patterns),
        "Lessons injected": sum(len(record["patterns"]) for record in records("bank-injection")),
        "Turns": _tally(turns),
        "Conversations": _tally(Counter(endings.values())),
    }
    lines = "".join(f"- {name}: {figure}\n" for name, figure in figures.items())
    lessons = "".join(_item(lesson) for lesson in bank.lessons() if lesson["id"] in new) or "None.\n"
    return f"# Learning on {day}\n\n{lines}\n## New lessons\n\n{lessons}"


def _tally(counts: Counter[str]) -> str:
    parts = ", ".join(f"{_plain(name)} {count}" for name, count in counts.most_common(20))
    return f"{counts.total()} ({parts})" if counts else "0"


def _item(lesson: Lesson) -> str:
    about = f"{lesson['id']}; from {lesson['source']}; strikes: {lesson['strikes']}"
    return f"- {'**Hot.** ' if lesson['hot'] else ''}{_plain(lesson['text'])} ({_plain(about)})\n"


def _plain(text: str) -> str:
    return re.sub(r"([\\<\[`])", r"\\\1", one_line(text, 2000))
