"""Searches and reads a soul's transcripts, for `session_search`. It has its own connection, and holds one at a time."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

from bridges.host.messages import Json
from bridges.sessions import Archive, Found, Lookup, Said, Session, View
from zoolib import words
from zoolib.database import Database
from zoolib.errors import ZooError
from zoolib.text import to_json
from zoolib.wall_time import spell_time

MAX_RUNS = 5000  # The latest that are looked at.
MAX_CHARS = 128 << 20  # Of their transcripts.
MAX_TERMS = 32
MATCH_CHARS = 600
READ_CHARS = 20_000  # Of the messages of one window together.
ID_CHARS = 16
_PER_RUN = 100_000  # A message's id is its run's times this, and its place in the transcript.
_TERM = re.compile(rf'(\bNOT\s+)?(?:"([^"]+)"|({words.WORD}))')


class _Turn(NamedTuple):
    run: int
    thread: str
    started: float


class _Match(NamedTuple):
    turn: _Turn
    id: int
    terms: list[str]


@dataclass(eq=False)
class SessionArchive(Archive):
    database: Path
    zone: Callable[[], tzinfo]

    def look_up(self, view: View, lookup: Lookup) -> tuple[Found, set[str]]:
        with closing(Database(self.database, readonly=True)) as db:
            reading = _Reading(db, self.zone(), lookup)
            return {"sessions": reading.sessions(view), "notes": reading.notes}, reading.quoted


@dataclass
class _Reading:
    db: Database
    zone: tzinfo
    lookup: Lookup
    notes: list[str] = field(default_factory=list)
    quoted: set[str] = field(default_factory=set)

    def sessions(self, view: View) -> list[Session]:
        lookup = self.lookup
        sql = """SELECT id, thread, started FROM runs WHERE soul = ? AND (thread = ? OR ?) AND instr(thread, ?) = 1
            AND kind IN ('question', 'answer') AND id IN (SELECT run FROM transcripts) ORDER BY id DESC LIMIT ?"""
        rows = self.db.run(sql, view.soul, view.thread, view.is_whole, lookup.session_id, MAX_RUNS)
        turns = [_Turn(*row) for row in rows]
        if lookup.session_id and len({turn.thread for turn in turns}) != 1:
            raise ZooError("that session_id names no one conversation that you may read now; search without it")
        if lookup.session_id and (lookup.around_message_id is not None or not lookup.query.strip()):
            return [self._window(turns)]
        if len(turns) == MAX_RUNS:
            self.notes.append(f"Only your latest {MAX_RUNS:,} turns were looked at.")
        if view.is_whole and not lookup.session_id:
            turns = [turn for turn in turns if turn.thread != view.thread]
        return self._search(turns) if lookup.query.strip() else self._latest(turns)

    def _latest(self, turns: list[_Turn]) -> list[Session]:
        latest = {turn.thread: turn for turn in reversed(turns)}
        first = {turn.thread: turn for turn in turns}
        found = []
        for turn in sorted(latest.values(), reverse=True)[: self.lookup.limit]:
            ends = {said["id"]: said for said in self._said(first[turn.thread])[:1] + self._said(turn)[-1:]}
            found.append(self._session(turn, [_excerpt(said, MATCH_CHARS) for said in ends.values()]))
        return found

    def _search(self, turns: list[_Turn]) -> list[Session]:
        """Find each conversation's message with the most terms of the query, rare ones counting more."""
        matches = list(self._matches(turns))
        having = Counter(term for match in matches for term in match.terms)
        matches.sort(key=lambda match: (-len(match.terms), -sum(1 / having[term] for term in match.terms)))
        best: dict[str, _Match] = {}
        for match in matches:
            best.setdefault(match.turn.thread, match)
        ranked = list(best.values())
        if order := self.lookup.sort:
            ranked.sort(key=lambda match: (-len(match.terms), match.id if order == "oldest" else -match.id))
        return [self._shown(match) for match in ranked[: self.lookup.limit]]

    def _matches(self, turns: list[_Turn]) -> Iterator[_Match]:
        wanted, unwanted = _terms(self.lookup.query)
        roles, room = self.lookup.role_filter.split(","), MAX_CHARS
        for turn in turns:
            if room < 0:
                self.notes.append(f"Nothing up to {spell_time(turn.started, self.zone)} was searched; it is too much.")
                return
            for said in self._said(turn):
                room -= len(said["content"])
                text = words.fold(said["content"]) if said["role"] in roles else ""
                if (terms := [term for term in wanted if term in text]) and not any(term in text for term in unwanted):
                    yield _Match(turn, said["id"], terms)

    def _shown(self, match: _Match) -> Session:
        """Show a match between its turn's request and its reply."""
        said = self._said(match.turn)
        chosen = [each for each in said if each["id"] in (said[0]["id"], match.id, said[-1]["id"])]
        excerpts = [_excerpt(each, MATCH_CHARS, max(match.terms, key=len)) for each in chosen]
        return self._session(match.turn, excerpts) | {"match_message_id": match.id}

    def _window(self, turns: list[_Turn]) -> Session:
        wanted, side = self.lookup.around_message_id, self.lookup.window
        at = 0 if wanted is None else next((n for n, t in enumerate(turns) if t.run == wanted // _PER_RUN), 0)
        said = [each for turn in reversed(turns[max(0, at - side) : at + side + 1]) for each in self._said(turn)]
        ids = [each["id"] for each in said]
        if wanted is not None and wanted not in ids:
            raise ZooError(f"that conversation has no message {wanted}; leave around_message_id out to read its end")
        middle = len(ids) - 1 if wanted is None else ids.index(wanted)
        shown = said[max(0, middle - side) : middle + side + 1]
        return self._session(turns[at], [_excerpt(each, READ_CHARS // len(shown)) for each in shown])

    def _session(self, turn: _Turn, messages: list[Said]) -> Session:
        self.quoted.add(turn.thread)
        return {"session_id": turn.thread[:ID_CHARS], "when": spell_time(turn.started, self.zone), "messages": messages}

    def _said(self, turn: _Turn) -> list[Said]:
        messages = json.loads(self.db.value("SELECT messages FROM transcripts WHERE run = ?", turn.run) or "[]")
        return [
            {"id": turn.run * _PER_RUN + place, "role": str(message.get("role"))[:20], "content": _text(message)}
            for place, message in enumerate(messages[:_PER_RUN])
        ]


def _terms(query: str) -> tuple[list[str], list[str]]:
    """Give the words and phrases that a query wants, and those that it rules out."""
    found = [
        (term, bool(negated))
        for negated, phrase, word in _TERM.findall(query)
        for term in ([words.fold(phrase or word)] if negated or phrase else words.substrings(word))
        if term and word not in ("AND", "OR")
    ]
    terms = dict(found[:MAX_TERMS])
    if all(terms.values()):
        raise ZooError("the query has no word to look for")
    return [term for term in terms if not terms[term]], [term for term in terms if terms[term]]


def _text(message: Json) -> str:
    """Give the words of a message, whatever a soul has stored as its content."""
    content, calls = message.get("content"), message.get("tool_calls")
    text = content if isinstance(content, str) else "" if content is None else to_json(content)
    return text or ("(calls a tool)" if calls else "")


def _excerpt(said: Said, chars: int, around: str = "") -> Said:
    text = said["content"]
    at = words.fold(text).find(around)
    if at > 0:  # Folding changes a text's length.
        at = bisect_right(range(len(text)), at, key=lambda end: len(words.fold(text[:end])))
    start = max(0, min(at - chars // 3, len(text) - chars))
    return said | {
        "content": ("…" if start else "") + text[start : start + chars] + ("…" if text[start + chars :] else "")
    }
