"""Keeps one bank of lessons. Its files are the truth; every method blocks, and is safe from any thread."""

import re
import threading
import uuid
from pathlib import Path

from bridges.host.messages import Json, Lesson, StruckLesson, TurnLessons
from bridges.learning import cues
from bridges.learning.ledger import Ledger
from bridges.learning.patterns import ERASED, HARNESS, MAX_LESSON_CHARS, Patterns, subject_of
from bridges.learning.records import LEDGERS, entry
from zoolib.errors import UsageError
from zoolib.folder import Folder
from zoolib.text import one_line
from zoolib.words import terms

MAX_HOT = 20
MAX_RELATED = 5
_FILLERS = ("a", "an", "the", "your", "please", ERASED)


class Bank:
    def __init__(self, root: Path, *, strict: bool = False) -> None:
        self.folder, self.strict = Folder(root), strict
        self.ledgers = {kind: Ledger(self.folder, kind, strict) for kind in LEDGERS}
        self.index = Patterns(self.ledgers)
        self.clan = HARNESS
        self._writing = threading.Lock()

    def lessons(self, query: str = "", limit: int = -1) -> list[Lesson]:
        """List the lessons in force: the newest first, or with a query the best."""
        if query:
            return self.index.fresh(lambda: self.index.related(query, limit if limit > 0 else MAX_RELATED))
        return self.index.fresh(lambda: self.index.where("1 ORDER BY number DESC LIMIT ?", limit))

    def for_turn(self, prompt: str | None, shown: list[str]) -> TurnLessons:
        """Return the hot lessons, those that bear on `prompt`, and which of those `shown` earlier still hold."""

        def look() -> TurnLessons:
            return {
                "hot": self.index.hot(MAX_HOT),
                "related": self.index.related(prompt, MAX_RELATED, unasked=True) if prompt else [],
                "in_force": [id for id in shown if self.index.where("id = ?", id)],
            }

        return self.index.fresh(look)

    def correct(self, soul: str, text: str, now: float, *, id: str, session: str = "", name: str = "") -> StruckLesson:
        """Learn from the operator's words. An `id` that was heard before, as when a run is tried again, adds no strike.

        A new lesson gets `name` as its id, if that is free.
        """
        text, matched = _checked(text), cues.cues_in(text)
        signature = cues.signature(text, matched)
        with self._writing:
            earlier = next(iter(self._alike(signature, text)), None)
            if earlier and self.index.fresh(lambda: self.index.has_heard(id)):
                return {**earlier, "missed": earlier["strikes"] > 1}
            # Another order, a "not" or a digit may turn the meaning round, so the newer wording takes over.
            if earlier and not (earlier["own"] and said(earlier["text"]) != said(text)):
                lesson_id = earlier["id"]
            else:
                source = f"the operator, correcting {soul}"
                older = earlier["id"] if earlier else None
                lesson_id = self._add(soul, text, now, signature, "correction", source, older, name)
            common = {"session_id": session, "signature": signature}
            strike = entry(soul, now, signature=signature, title=one_line(text, 120), subject=subject_of(text))
            self.ledgers["strikes"].append(strike, sync=True)
            raw = entry(soul, now, id=id, user_message=text, matched_signals=matched, **common)
            self.ledgers["corrections-raw"].append(raw, sync=True)
            lesson = self.named(lesson_id)
            if earlier:
                missed = entry(soul, now, pattern=earlier["id"], strikes=lesson["strikes"], **common)
                self.ledgers["missed-learnings"].append(missed)
        return {**lesson, "missed": earlier is not None}

    def adopt(self, soul: str, text: str, now: float, name: str = "") -> Lesson:
        """Add a soul's proposal, which the operator has approved. It earns no strike."""
        signature = cues.signature(text := _checked(text), cues.cues_in(text))
        with self._writing:
            for earlier in self._alike(signature, text):
                if said(earlier["text"]) == said(text):
                    return earlier
            id = self._add(soul, text, now, signature, "discovery", f"{soul}, approved by the operator", None, name)
            self.ledgers["discoveries"].append(entry(soul, now, id=id, kind="lesson", text=text))
            return self.named(id)

    def retract(self, id: str, now: float) -> Lesson:
        """Retract a lesson, together with the copies of it that other fleets made."""
        with self._writing:
            lesson = self.named(id)
            alike = self._alike(lesson["signature"], lesson["text"])
            same = [other for other in alike if not other["own"] or said(other["text"]) == said(lesson["text"])]
            for name in dict.fromkeys(found["id"] for found in (lesson, *same)):
                self.withdraw(name, now)
        return lesson

    def withdraw(self, id: str, now: float) -> None:
        """Add the record that ends one lesson."""
        fields = {"category": "retraction", "title": f"Retracts {id}", "problem": "", "solution": ""}
        record = self._pattern("operator", now, **fields, status="retracted", supersedes=id)
        self.ledgers["patterns"].append(record | {"signature": cues.signature(id, [])}, sync=True)

    def holds(self, id: str) -> bool:
        return bool(id and self.index.fresh(lambda: self.index.where("id = ?1 OR uuid = ?1", id)))

    def alike(self, text: str) -> list[Lesson]:
        """Give the lessons in force that a correction in these words would repeat."""
        return self._alike(cues.signature(text, cues.cues_in(text)), text)

    def _alike(self, signature: str, text: str) -> list[Lesson]:
        """Return the lessons with this signature.

        A signature ignores short words, so "use UTC" and "use CET" share one. Our own lessons must share their terms
        too.
        """
        found = self.index.fresh(lambda: self.index.where("signature = ? ORDER BY number DESC", signature))
        return [lesson for lesson in found if not lesson["own"] or _about(lesson["text"]) == _about(text)]

    def _add(
        self,
        soul: str,
        text: str,
        now: float,
        signature: str,
        kind: str,
        source: str,
        older: str | None,
        name: str = "",
    ) -> str:
        fields = {"category": kind, "title": one_line(text, 120), "problem": "", "solution": text, "source": source}
        record = self._pattern(soul, now, **fields, status="active", supersedes=older, signature=signature)
        if name and not self.holds(name) and not self.index.fresh(lambda: self.index.is_superseded(name)):
            record["id"] = name
        self.ledgers["patterns"].append(record, sync=True)
        return str(record["id"])

    def _pattern(self, agent: str, now: float, **fields: object) -> Json:
        unique = uuid.uuid4()
        record = entry(agent, now, id=f"p-{unique.hex[:10]}", uuid=str(unique), harness=HARNESS, clan=self.clan)
        return record | {"source_ts": record["ts"], "tags": [], **fields}

    def named(self, id: str) -> Lesson:
        if id and (found := self.index.fresh(lambda: self.index.where("id = ?1 OR uuid = ?1", id))):
            return found[0]
        raise UsageError(f"no lesson in force has the id {id[:60]!r}; `zoo lessons list` shows them")


def said(text: str) -> tuple[str, ...]:
    """Give the words that two wordings of one lesson have in common."""
    return tuple(word for word in re.findall(r"[^\s.,;:!?]+", text.lower()) if word not in _FILLERS)


def _about(text: str) -> tuple[str, set[str]]:
    """Give what two lessons of one subject have in common. The digest alone sees few of Hindi's or Thai's words."""
    return subject_of(text), set(terms(text))


def _checked(text: str) -> str:
    line = one_line(text, 2 * MAX_LESSON_CHARS)
    if not any(character.isalnum() for character in line):
        raise UsageError('a lesson needs words, such as "Write dates as YYYY-MM-DD."')
    if len(line) > MAX_LESSON_CHARS or len(text) > 4 * MAX_LESSON_CHARS:
        raise UsageError(f"a lesson may have {MAX_LESSON_CHARS:,} characters; put longer rules in STANDING_ORDERS.md")
    return line
