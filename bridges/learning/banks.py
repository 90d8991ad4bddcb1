"""Joins the fleet's bank of lessons with each soul's own in `private/lessons/`. Every method blocks."""

import threading
from pathlib import Path

from bridges.host.messages import Json, Lesson, StoredLesson, TurnLessons
from bridges.host.paths import Roots
from bridges.learning import erasing, own_files
from bridges.learning.api import ListedLesson
from bridges.learning.bank import MAX_HOT, MAX_RELATED, Bank, said
from bridges.learning.patterns import lesson_of
from bus.signal import NAME
from zoolib.errors import UsageError
from zoolib.folder import Folder

OWN = "lessons"


class Banks:
    def __init__(self, roots: Roots, *, strict: bool = False) -> None:
        self.fleet = Bank(roots.learnings, strict=strict)
        self._roots, self._private = roots, Folder(roots.private, 0o600)
        self._own: dict[str, Bank] = {}
        self._lock = threading.RLock()

    def of(self, soul: str) -> Bank:
        """Give the soul's own bank, which is made if it has none."""
        with self._lock, self._private.directory(f"{OWN}/{soul}", create=True):
            if soul not in self._own:
                self._own[soul] = Bank(self._private.root / OWN / soul, strict=self.fleet.strict)
            bank = self._own[soul]
        bank.clan, bank.index.meaning = self.fleet.clan, self.fleet.index.meaning
        return bank

    def lessons(self, query: str, limit: int) -> list[ListedLesson]:
        """List the lessons in force in all the banks."""
        found: list[ListedLesson] = [
            {**lesson, "only": soul} for soul, bank in self._all().items() for lesson in bank.lessons(query, limit)
        ]
        return (found if query else sorted(found, key=lambda lesson: lesson["ts"], reverse=True))[:limit]

    def for_turn(self, soul: str, prompt: str | None, shown: list[str]) -> tuple[TurnLessons, set[str]]:
        """Give a turn's lessons, and the ids of those among them that the soul alone has."""
        known = self.fleet.for_turn(prompt, shown)
        if not self._private.exists(f"{OWN}/{soul}"):
            return known, set()
        own = self.of(soul).for_turn(prompt, shown)
        hot = _distinct(own["hot"] + known["hot"])[:MAX_HOT]
        related = _distinct(hot + own["related"] + known["related"])[len(hot) :][:MAX_RELATED]
        unshared = {lesson["id"] for lesson in own["hot"] + own["related"]}
        return {"hot": hot, "related": related, "in_force": own["in_force"] + known["in_force"]}, unshared

    def sources(self, soul: str) -> list[Path]:
        """Name the files that decide which of a soul's lessons are hot."""
        roots = self.fleet.folder.root, self._private.root / OWN / soul
        return [root / self.fleet.ledgers[kind].path for root in roots for kind in ("patterns", "strikes")]

    def retract(self, id: str, now: float) -> Lesson:
        with self._lock:
            retracted = [bank.retract(id, now) for bank in self._holding(id).values()]
        return retracted[0]

    def share(self, id: str, now: float) -> Lesson:
        """Move a soul's own lesson to the fleet's bank, with its strikes."""
        with self._lock:
            holders = {soul: bank for soul, bank in self._holding(id).items() if soul}
            if not holders:
                raise UsageError(f"the fleet has lesson {id} already")
            for soul, bank in holders.items():
                own = bank.named(id)
                for strike in range(max(1, own["strikes"])):
                    shared = self.fleet.correct(soul, own["text"], now, id=f"{soul}-{id}-{strike}", name=own["id"])
                bank.retract(id, now)
            return shared

    def forget(self, id: str, now: float) -> erasing.Erased:
        """Erase a lesson, in force or not, with its earlier wordings and its copies in the other banks."""
        with self._lock:
            banks = self._all().values()
            texts = {text for bank in banks for text in erasing.wordings(bank, id)}
            if not texts:
                raise UsageError(f"no lesson with the id {id[:60]!r} has text to erase; see `zoo lessons list`")
            ids = {found for bank in banks for found in erasing.ids_of(bank, texts)}
            for home in self._homes():
                own_files.erase_corrections(home, ids, texts)
            for bank in banks:
                erasing.erase(bank, texts, now)
            return erasing.Erased(ids, texts)

    def take_back_spotted(self, now: float) -> int:
        """Move what an earlier version spotted from the fleet's bank to the souls that heard it, and count the lessons.

        A lesson stays if `zoo correct` taught it too, or if another Zoo that shares the bank heard it.
        """
        with self._lock:
            heard: dict[tuple[str, ...], list[Json]] = {}
            for record in self.fleet.ledgers["corrections-raw"].records():
                heard.setdefault(said(str(record.get("user_message"))), []).append(record)
            if not any(words and record.get("session_id") for words, records in heard.items() for record in records):
                return 0
            filed = {id: home.name for home in self._homes() for id in own_files.heard_ids(home)}
            texts = set()
            for record in self.fleet.ledgers["patterns"].records():
                lesson = lesson_of(record)
                strikes = heard.get(said(lesson["text"]), [])
                is_ours = all(raw.get("session_id") and str(raw.get("id")) in filed for raw in strikes)
                if lesson["own"] and record.get("category") == "correction" and strikes and is_ours:
                    for soul in {filed[raw["id"]] for raw in strikes}:
                        self._move(lesson, soul, [raw for raw in strikes if filed[raw["id"]] == soul], now)
                    texts.add(lesson["text"])
            if texts:
                erasing.erase(self.fleet, texts, now)
            return len(texts)

    def _move(self, lesson: StoredLesson, soul: str, strikes: list[Json], now: float) -> None:
        bank = self.of(soul)
        for raw in strikes:
            moved = bank.correct(soul, lesson["text"], now, id=raw["id"], session=raw["session_id"], name=lesson["id"])
        in_force = [said(other["text"]) for other in self.fleet.alike(lesson["text"])]
        if said(lesson["text"]) not in in_force:
            bank.retract(moved["id"], now)

    def _all(self) -> dict[str | None, Bank]:
        entries = self._private.entries(OWN) if self._private.exists(OWN) else []
        souls = filter(NAME.fullmatch, (Path(entry.path).name for entry in entries if entry.is_dir))
        return {**{soul: self.of(soul) for soul in souls}, None: self.fleet}

    def _holding(self, id: str) -> dict[str | None, Bank]:
        if found := {soul: bank for soul, bank in self._all().items() if bank.holds(id)}:
            return found
        raise UsageError(f"no lesson in force has the id {id[:60]!r}; `zoo lessons list` shows them")

    def _homes(self) -> list[Path]:
        """List every soul's home, also of those that have left the fleet."""
        return sorted(path for path in self._roots.private.glob("souls/*") if path.is_dir())


def _distinct(lessons: list[Lesson]) -> list[Lesson]:
    found: dict[tuple[str, ...], Lesson] = {}
    for lesson in lessons:
        found.setdefault(said(lesson["text"]), lesson)
    return list(found.values())
