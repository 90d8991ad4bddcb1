"""Erases lessons' text from one bank: its records, its index and its pages for people."""

from collections.abc import Collection
from dataclasses import dataclass

from bridges.host.messages import Json
from bridges.learning.bank import Bank, said
from bridges.learning.patterns import ERASED, lesson_of
from bridges.learning.reports import drop_from_reports, render_patterns
from zoolib.text import one_line

_KEPT_OF_A_PATTERN = ("schemaVersion", "ts", "agent", "id", "uuid", "harness", "clan", "supersedes")


@dataclass(frozen=True)
class Erased:
    ids: set[str]
    texts: set[str]


def wordings(bank: Bank, id: str) -> set[str]:
    """Give the text of a lesson, in force or not, and of those whose place it took."""
    names, texts = {id}, set()
    for record in reversed(list(bank.ledgers["patterns"].records())):
        if id and names & {str(record.get(key)) for key in ("id", "uuid") if record.get(key)}:
            texts.add(lesson_of(record)["text"])
            names.add(str(record.get("supersedes")))
    return set(filter(said, texts))


def ids_of(bank: Bank, texts: Collection[str]) -> list[str]:
    unwanted = set(map(said, texts))
    lessons = map(lesson_of, bank.ledgers["patterns"].records())
    return [lesson["id"] for lesson in lessons if said(lesson["text"]) in unwanted]


def erase(bank: Bank, texts: Collection[str], now: float) -> None:
    """Erase each record that says one of `texts`. The lessons go last, so a failed erasure can be asked for again."""
    unwanted, ids, ledgers = set(map(said, texts)), ids_of(bank, texts), bank.ledgers
    spoken = (str(record.get("user_message")) for record in ledgers["corrections-raw"].records())
    titles = {one_line(text, 120) for text in (*texts, *spoken) if said(text) in unwanted}

    def erase_field(kind: str, field: str) -> None:
        def change(record: Json) -> Json | None:
            text = str(record.get(field))
            return record | {field: ERASED} if text in titles or said(text) in unwanted else None

        ledgers[kind].overwrite(change)

    def emptied(record: Json) -> Json | None:
        if said(lesson_of(record)["text"]) not in unwanted:
            return None
        return {key: record[key] for key in _KEPT_OF_A_PATTERN if key in record} | {"title": ERASED}

    for id in ids:
        if bank.holds(id):  # Another fleet that follows the file reads only what is added to it.
            bank.withdraw(id, now)
    erase_field("strikes", "title")
    erase_field("discoveries", "text")
    erase_field("corrections-raw", "user_message")
    drop_from_reports(bank, ids)
    if ids and bank.folder.exists("patterns.md"):
        render_patterns(bank)
    ledgers["patterns"].overwrite(emptied)
    if ids:
        bank.index.fresh(bank.index.purge)
