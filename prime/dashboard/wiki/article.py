"""One page, ready to draw. A long one comes in parts, and only the part that is shown has its text parsed."""

import bisect
import itertools
import re
from collections.abc import Iterator
from functools import partial
from typing import TypedDict
from urllib.parse import quote

from markdown_it.token import Token

from prime.dashboard.markdown import Element, Node, TreeMaker
from prime.dashboard.matching import folded, words_in
from prime.dashboard.wiki.files import Wiki
from zoolib.text import lines_of
from zoolib.wiki.page import Link, Page
from zoolib.wiki.resolver import is_page
from zoolib.wiki.syntax import Document, words_of

PART_CHARS = 48 << 10
MAX_PARSED_CHARS = 2 << 20  # A longer page is plain text.
LOG = "log.md"  # Its newest entries are last, so it opens there.


class Article(TypedDict):
    tree: list[Node]
    part: int  # From 1.
    parts: int


def article(wiki: Wiki, path: str, part: int | None = None, at: str = "", show: str = "") -> Article:
    """Draw a part of a page: that given, or that with the heading or block `at`, or that with the words to `show`."""
    page, words = Page(wiki.text(path)), words_in(show)
    if len(page.body) > MAX_PARSED_CHARS or not page.document.whole:
        pieces = [page.body[start : start + PART_CHARS] for start in range(0, len(page.body), PART_CHARS)]
        found = max(range(len(pieces)), key=lambda index: _score(pieces[index], words)) + 1 if words else None
        part = _chosen(part or found, len(pieces), path)
        tree: list[Node] = [["pre", {}, pieces[part - 1]]]
        parts = len(pieces)
    else:
        document = page.document
        starts = _first_lines(document)
        if target := _anchored(document, at) if at else _best_match(document, words):
            target.meta["is_target"] = True
            part = part or bisect.bisect(starts, _lines(target).start)
        part, parts = _chosen(part, len(starts), path), len(starts)
        shown = range(starts[part - 1], starts[part] if part < parts else len(document.text) + 1)
        tree = TreeMaker(document, partial(_link, wiki, path)).tree(list(_within(document.blocks, shown)))
    if part == 1 and page.front_matter:
        tree.insert(0, ["details", {}, ["summary", {}, "Properties"], ["pre", {}, page.front_matter]])
    return {"tree": tree, "part": part, "parts": parts}


def _chosen(part: int | None, parts: int, path: str) -> int:
    return min(part or (parts if path == LOG else 1), parts)


def _link(wiki: Wiki, page: str, link: Link) -> Element:
    place = wiki.resolver.resolve(link, page)
    if place is None:
        return ["span", {"class": "missing", "title": "There is no such page yet"}]
    if not is_page(place.path):
        return ["span", {"class": "attachment", "title": f"wiki/{place.path}, which the dashboard does not open"}]
    return ["a", {"href": f"#/wiki/{quote(place.path)}" + (place.anchor and f"?at={quote(place.anchor, '')}")}]


def _lines(token: Token) -> range:
    return range(*token.map or (0, 0))


def _first_lines(document: Document) -> list[int]:
    """Give the line with which each part begins. It is the first of a block, an item or a row."""
    offsets, starts = [0, *itertools.accumulate(map(len, lines_of(document.text)))], [0]
    for token in document.blocks:
        if offsets[line := _lines(token).start] - offsets[starts[-1]] > PART_CHARS:
            starts.append(line)
    return starts


def _within(blocks: list[Token], shown: range) -> Iterator[Token]:
    """Yield the blocks that begin in some lines, inside their lists and quotes, and under their tables' heads."""
    around: list[tuple[Token, bool]] = []
    for token in blocks:
        parent, is_kept = around.pop() if token.nesting < 0 else around[-1] if around else (token, True)
        lines, is_head = _lines(token), "thead" in (token.tag, parent.tag)
        if token.map and token.type != "inline" and not is_head:
            is_kept = is_kept and (lines.start in shown or (token.nesting > 0 and shown.start in lines))
        if token.type == "list_item_open" and parent.tag == "ol" and lines.stop <= shown.start:
            parent.attrs["start"] = int(parent.attrs.get("start", 1)) + 1
        if token.nesting > 0:
            around.append((token, is_kept))
        if is_kept:
            yield token


def _anchored(document: Document, anchor: str) -> Token | None:
    """Find the block with an id, or the heading that an anchor names by its words or as a slug."""
    for opening, content in itertools.pairwise(document.blocks):
        if anchor.startswith("^"):
            if content.type == "inline" and content.content.endswith(anchor):
                return content
        elif opening.type == "heading_open" and _slug(words_of(document.inline(content.content))) == _slug(anchor):
            return content
    return None


def _slug(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading))


def _best_match(document: Document, words: list[str]) -> Token | None:
    """Find the first block with the most of the words."""
    holding = (token for token in document.blocks if words and _score(token.content, words))
    return max(holding, key=lambda token: _score(token.content, words), default=None)


def _score(text: str, words: list[str]) -> int:
    return sum(map(folded(text).__contains__, words))
