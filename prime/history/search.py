"""Searches the transcripts of conversations, which keep the words that compaction took out of the prompt."""

import json
import re
from collections.abc import Iterable
from contextlib import closing

from bridges.host.messages import Passage
from zoolib import words
from zoolib.database import Database

MAX_FOUND = 8
MAX_RUNS = 500  # The latest that are searched.
MAX_CHARS = 16 << 20  # Of their transcripts, all of which Prime then holds in its memory.
MAX_TERMS = 32
PASSAGE_CHARS = 600


def in_thread(db: Database, soul: str, thread: str) -> list[tuple[int, str]]:
    return _transcripts(db, "thread = ?2", soul, thread)


def in_compacted(db: Database, soul: str) -> list[tuple[int, str]]:
    compacted = """SELECT thread FROM conversations WHERE soul = ?1 AND instr(messages, '"digest":')"""
    return _transcripts(db, f"thread IN ({compacted})", soul)


def search(transcripts: Iterable[tuple[int, str]], query: str) -> list[Passage]:
    """Find the passages with the most words of the query, rare ones counting more. This blocks."""
    terms = list(dict.fromkeys(term for word in re.findall(words.WORD, query) for term in words.substrings(word)))
    passages = [
        (f"run {run}, {message.get('role')}", text[start : start + PASSAGE_CHARS])
        for run, messages in transcripts
        for message in json.loads(messages)
        if isinstance(text := message.get("content"), str)
        for start in range(0, len(text), PASSAGE_CHARS * 3 // 4)
    ]
    folded = [words.fold(text) for _, text in passages]
    scores: dict[int, float] = {}
    for term in terms[:MAX_TERMS]:
        for index in (having := [index for index, text in enumerate(folded) if term in text]):
            scores[index] = scores.get(index, 0) + 1 / len(having)
    best = sorted(scores, key=lambda index: -scores[index])[:MAX_FOUND]
    return [{"name": passages[index][0], "text": passages[index][1]} for index in best]


def _transcripts(db: Database, condition: str, *values: str) -> list[tuple[int, str]]:
    runs = f"SELECT id FROM runs WHERE soul = ?1 AND {condition} ORDER BY id DESC LIMIT {MAX_RUNS}"
    found, room = [], MAX_CHARS
    sql = f"SELECT run, messages FROM transcripts WHERE run IN ({runs}) ORDER BY run DESC"
    with closing(db.run(sql, *values)) as rows:
        for run, messages in rows:
            if (room := room - len(messages)) < 0:
                break
            found.append((run, messages))
    return found
