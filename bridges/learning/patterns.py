"""Indexes the lessons in force and their strikes in `bank.db`, and keeps that in step with the files."""

import hashlib
import json
import logging
import re
from collections.abc import Mapping

from bridges.host.messages import Json, Lesson, StoredLesson
from bridges.learning.ledger import Ledger
from bridges.learning.search import MAX_QUERY_CHARS, Index
from zoolib.folder import Missing
from zoolib.stop_words import ENGLISH
from zoolib.text import one_line, to_json

HARNESS = "zoo"
HOT_STRIKES = 3
MAX_LESSON_CHARS = 1000
# A prompt is given a lesson that shares so many words with it or, with embeddings, has this cosine to it.
FEWEST_SHARED_WORDS, NEAR_ENOUGH = 2, 0.4
ERASED = "-"  # The schemas want some text, and an erased record must fit where the whole one stood.
_TAIL_BYTES = 512
_SELECT = "SELECT lesson, coalesce(strikes, 0) FROM zoo_patterns LEFT JOIN zoo_strikes USING (signature)"

log = logging.getLogger(__name__)


class Patterns(Index):
    schema = """
        CREATE TABLE IF NOT EXISTS zoo_patterns (
            number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, uuid TEXT, signature TEXT, lesson TEXT NOT NULL);
        CREATE INDEX IF NOT EXISTS zoo_by_uuid ON zoo_patterns (uuid);
        CREATE INDEX IF NOT EXISTS zoo_by_signature ON zoo_patterns (signature);
        CREATE TABLE IF NOT EXISTS zoo_superseded (name TEXT PRIMARY KEY);
        CREATE TABLE IF NOT EXISTS zoo_strikes (signature TEXT PRIMARY KEY, strikes INTEGER NOT NULL);
        CREATE INDEX IF NOT EXISTS zoo_by_strikes ON zoo_strikes (strikes);
        CREATE TABLE IF NOT EXISTS zoo_heard (id TEXT PRIMARY KEY);
    """

    def __init__(self, ledgers: Mapping[str, Ledger]) -> None:
        super().__init__(ledgers["patterns"].folder.root / "bank.db")
        takers = {"patterns": self._take_pattern, "strikes": self._take_strike, "corrections-raw": self._take_raw}
        self._takers = {ledgers[kind]: take for kind, take in takers.items()}
        self.changes = 0
        self.fault: str | None = None  # Of the latest record that broke its schema.

    def where(self, condition: str, *values: object) -> list[Lesson]:
        rows = self.db.execute(f"{_SELECT} WHERE {condition}", values).fetchall()
        return [self._with_strikes(json.loads(lesson), strikes) for lesson, strikes in rows]

    def hot(self, limit: int) -> list[Lesson]:
        struck = self.where("strikes >= ? ORDER BY strikes DESC, number DESC LIMIT ?", HOT_STRIKES, 5 * limit)
        return [lesson for lesson in struck if lesson["hot"]][:limit]

    def related(self, text: str, limit: int, *, unasked: bool = False) -> list[Lesson]:
        ranked = self.rank(text, near=NEAR_ENOUGH, shared=FEWEST_SHARED_WORDS) if unasked else self.rank(text)
        return [lesson for number in ranked[:limit] for lesson in self.where("number = ?", number)]

    def is_superseded(self, id: str) -> bool:
        return self.db.execute("SELECT 1 FROM zoo_superseded WHERE name = ?", (id,)).fetchone() is not None

    def purge(self) -> None:
        """Read the files afresh, and leave in the database no trace of what they said before."""
        self._clear()
        self.db.execute("DELETE FROM zoo_sources")
        self.db.execute("INSERT INTO zoo_texts (zoo_texts) VALUES ('rebuild')")
        self.db.commit()
        self.db.execute("VACUUM")
        self.catch_up()

    def has_heard(self, id: str) -> bool:
        return self.db.execute("SELECT 1 FROM zoo_heard WHERE id = ?", (id,)).fetchone() is not None

    def catch_up(self) -> None:
        marks = self._marks()
        if all(marks.get(ledger.kind, [])[:3] == _state(ledger) for ledger in self._takers):
            return
        self.db.execute("BEGIN IMMEDIATE")  # Another Zoo may share the file, and must not count a line again.
        marks = self._marks()
        if any(_was_rewritten(ledger, marks[ledger.kind]) for ledger in self._takers if ledger.kind in marks):
            self._clear()
            marks = {}
        for ledger in self._takers:
            self._read(ledger, marks[ledger.kind][3] if ledger.kind in marks else 0)
        self.changes += 1

    def _with_strikes(self, lesson: StoredLesson, strikes: int) -> Lesson:
        """Add a lesson's strikes to it, less those of our other lessons with the same signature.

        A signature ignores short words, so "use CET" would otherwise share the strikes of "use UTC".
        """
        if lesson["own"] and strikes > 1:
            signature = lesson["signature"]
            sql = "SELECT total(strikes) FROM zoo_strikes WHERE signature > ? AND signature < ? AND signature != ?"
            own = f"{signature} {subject_of(lesson['text'])}"
            strikes -= int(self.db.execute(sql, (f"{signature} ", f"{signature}!", own)).fetchone()[0])
        return {**lesson, "strikes": strikes, "hot": strikes >= HOT_STRIKES}

    def _clear(self) -> None:
        for table in ("patterns", "superseded", "strikes", "heard", "texts", "vectors"):
            self.db.execute(f"DELETE FROM zoo_{table}")
        self.fault = None
        self.forget()

    def _marks(self) -> dict[str, list[int]]:
        return {name: json.loads(mark) for name, mark in self.db.execute("SELECT name, mark FROM zoo_sources")}

    def _read(self, ledger: Ledger, offset: int) -> None:
        state, faults = _state(ledger), []
        for line in ledger.lines(offset):
            offset = line.end
            if line.fault:
                faults.append(line.fault)
            if line.record is not None and line.fault:
                self.fault = f"{ledger.path}: {line.fault}"
            if line.record is not None and not (line.fault and ledger.strict):
                self._takers[ledger](line.record)
        if faults:
            log.warning("%s has %d new faulty lines; the first: %s", ledger.path, len(faults), one_line(faults[0]))
        mark = to_json([*state, offset, _tail(ledger, offset)])
        self.db.execute("REPLACE INTO zoo_sources VALUES (?, ?)", (ledger.kind, mark))

    def _take_pattern(self, record: Json) -> None:
        id, uuid, older = (_text(record, key)[:200] for key in ("id", "uuid", "supersedes"))
        id = id or uuid
        if older:
            self.db.execute("REPLACE INTO zoo_superseded VALUES (?)", (older,))
        sql = "DELETE FROM zoo_patterns WHERE id IN (?1, ?2) OR uuid = ?2 RETURNING number"
        for (number,) in self.db.execute(sql, (id, older or None)).fetchall():
            self.drop_text(number)
        is_gone = self.db.execute("SELECT 1 FROM zoo_superseded WHERE name IN (?, ?)", (id, uuid)).fetchone()
        lesson = lesson_of(record)
        if id and lesson["text"] not in ("", ERASED) and not is_gone and record.get("status") in ("active", None):
            sql = "INSERT INTO zoo_patterns (id, uuid, signature, lesson) VALUES (?, ?, ?, ?)"
            row = self.db.execute(sql, (id, uuid, lesson["signature"] or None, to_json(lesson)))
            subjects = [tag for tag in lesson["tags"] if ":" not in tag]
            self.add_text(row.lastrowid or 0, " ".join([lesson["text"], *subjects]))

    def _take_strike(self, record: Json) -> None:
        sql = "INSERT INTO zoo_strikes VALUES (?, 1) ON CONFLICT DO UPDATE SET strikes = strikes + 1"
        if record.get("title") != ERASED:
            self.db.execute(sql, (_text(record, "signature"),))
            if subject := _text(record, "subject"):
                self.db.execute(sql, (f"{_text(record, 'signature')} {subject}",))

    def _take_raw(self, record: Json) -> None:
        self.db.execute("REPLACE INTO zoo_heard VALUES (?)", (_text(record, "id"),))


def subject_of(text: str) -> str:
    """Give a short digest of all the words of a lesson that say something, also of those that no signature sees.

    Strikes are stored with it, so what counts as a word here cannot follow the search.
    """
    words = set(re.findall(r"[^\W_]{2,}", text[:MAX_QUERY_CHARS].lower())) - ENGLISH
    return hashlib.sha256(" ".join(sorted(words)).encode()).hexdigest()[:4]


def lesson_of(record: Json) -> StoredLesson:
    """Read a lesson from a record of `patterns.jsonl`, in which another fleet may have put anything."""
    shown = {key: _text(record, key)[:200] for key in ("title", "agent", "harness", "ts", "signature")}
    is_own = shown["harness"] == HARNESS and bool(_text(record, "source"))
    elsewhere = f"{shown['agent'] or 'an agent'} of {_text(record, 'clan') or shown['harness'] or 'another fleet'}"
    return {
        "title": shown["title"],
        "agent": shown["agent"],
        "harness": shown["harness"],
        "ts": shown["ts"],
        "signature": shown["signature"],
        "id": (_text(record, "id") or _text(record, "uuid"))[:200],
        "text": _wording(record),
        "source": one_line(record["source"] if is_own else elsewhere, 120),
        "own": is_own,
        "tags": _tags(record),
    }


def _wording(record: Json) -> str:
    """Join title, problem and solution, less each that a later one repeats. The solution is the last to be cut."""
    title, problem, solution = (_text(record, key) for key in ("title", "problem", "solution"))
    parts = []
    if title.rstrip("…") not in f"{problem} {solution}":
        parts.append(title)
    if problem not in solution:
        parts.append(problem)
    if solution:
        parts = [*(one_line(part, 200) for part in parts), solution]
    return one_line(" — ".join(parts), MAX_LESSON_CHARS)


def _text(record: Json, key: str) -> str:
    value = record.get(key)
    return value if isinstance(value, str) else ""


def _tags(record: Json) -> list[str]:
    tags = record.get("tags")
    return [tag[:60] for tag in tags[:20] if isinstance(tag, str)] if isinstance(tags, list) else []


def _state(ledger: Ledger) -> list[int]:
    try:
        info = ledger.folder.stat(ledger.path)
    except Missing:
        return [0, 0, ledger.strict]
    return [info.st_size, info.st_mtime_ns, ledger.strict]


def _was_rewritten(ledger: Ledger, mark: list[int]) -> bool:
    """Whether a file was changed since `mark`, as by an editor or a checkout, and not just appended to."""
    (size, modified, strict), (old_size, old_modified, was_strict, offset, tail) = _state(ledger), mark
    return strict != was_strict or (size <= old_size and modified != old_modified) or _tail(ledger, offset) != tail


def _tail(ledger: Ledger, offset: int) -> int:
    if not offset or not ledger.folder.exists(ledger.path):
        return 0
    with ledger.folder.open(ledger.path) as file:
        start = file.seek(max(0, offset - _TAIL_BYTES))
        return int.from_bytes(hashlib.sha256(file.read(offset - start)).digest()[:6])
