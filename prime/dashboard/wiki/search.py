"""Finds pages by the words in their names and texts. It reads the files each time, so it is never out of date."""

import re
from contextlib import suppress
from typing import TypedDict

from prime.dashboard.matching import folded, holds_all, words_in
from prime.dashboard.wiki.files import Wiki
from zoolib.errors import ZooError
from zoolib.text import one_line
from zoolib.wiki.page import Page
from zoolib.wiki.readers import for_readers
from zoolib.wiki.syntax import Document, words_of

MOST_SEARCHED_BYTES = 256 << 20
MOST_EXCERPTS = 50
MAX_CLEANED_CHARS = 128 << 10  # A longer page that may hold comments gets no excerpt, since finding them takes long.
EXCERPT_CHARS = 120
_ESCAPE = re.compile(r"\\(?=[\W_])")
_LINE_MARKS = re.compile(r"\A(?:\s*(?:[-*+>]|#+|\d+\.)\s)+")


class Hit(TypedDict):
    path: str
    excerpt: str


class Hits(TypedDict):
    hits: list[Hit]
    unread: int  # Pages that were matched by their names alone.


def search(wiki: Wiki, query: str) -> Hits:
    """Give the pages that hold every word: first those named so, and then the newest."""
    words, named, holding = words_in(query), list[str](), list[str]()
    room, unread = MOST_SEARCHED_BYTES, 0
    for path in sorted(wiki.pages, key=lambda path: -wiki.files[path].modified_ns):
        if holds_all(path[: -len(".md")], words):
            named.append(path)
        elif (room := room - wiki.files[path].size) < 0 or (text := _text(wiki, path)) is None:
            unread += 1
        elif holds_all(f"{path}\n{_ESCAPE.sub('', text)}", words):
            holding.append(path)
    hits: list[Hit] = [{"path": path, "excerpt": ""} for path in sorted(named) + holding]
    for hit in hits[len(named) :][:MOST_EXCERPTS]:
        hit["excerpt"] = _excerpt(_text(wiki, hit["path"]) or "", words)
    return {"hits": hits, "unread": unread}


def _text(wiki: Wiki, path: str) -> str | None:
    with suppress(ZooError):
        return wiki.text(path)
    return None


def _excerpt(text: str, words: list[str]) -> str:
    """Give the words around a match, as a reader sees them."""
    page, word = Page(text), max(words, key=len)
    body = page.body
    if "<!--" in body or "%%" in body:
        body = for_readers(body) if len(body) <= MAX_CLEANED_CHARS else ""
    line = next(
        (line for line in f"{body}\n{page.front_matter}".split("\n") if word in folded(_ESCAPE.sub("", line))), ""
    )
    seen = words_of(Document("").inline(_LINE_MARKS.sub("", line))).split()
    place = next((index for index, each in enumerate(seen) if word in folded(each)), 0)
    start = max(0, place - 4)
    return one_line(("… " if start else "") + " ".join(seen[start:]), EXCERPT_CHARS)
