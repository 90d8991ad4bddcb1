"""Rewrites a note for those who lack the wiki. Whatever may be a comment goes, since the result may be public."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it.token import Token

from zoolib.text import lines_of, plain_lines
from zoolib.wiki.page import OUTWARD, link_of
from zoolib.wiki.syntax import COMMENT_OPENER, MAX_INLINE_CHARS, Document, comment_end

MOST_PASSES, MOST_REREAD_CHARS = 50, 500_000
_MARK = re.compile(r"[\[\]!%<^]")  # No mark of a list, quote, heading or table has one of these.
_HEADING = re.compile(r"[> ]*(#+ +)")
_CALLOUT = re.compile(r"\[![\w-]+\](?![(\[])[+-]? *")


class _Edit(NamedTuple):
    start: int
    end: int
    words: str = ""
    is_open: bool = False  # It is a comment that runs on past its block, so what follows it was misread.


def for_readers(markdown: str) -> str:
    """Rewrite a note's body, and leave the rest of its Markdown as it was typed.

    A link into the wiki becomes its words. Embeds, comments, block ids, Foam's link definitions and the marks of
    headings and callouts go.
    """
    (text, edits), kept, done = _settled(plain_lines(markdown)), [], 0
    for start, end, words, _ in edits:
        before = text[done:start]
        kept += [before.rstrip(" ") if not words and text[end : end + 1] in " \n" else before, words]
        done = max(done, end)
        if not words and (start == 0 or text.endswith("\n\n", 0, start)):
            while text.startswith("\n", done):  # A whole block went, and so does the gap after it.
                done += 1
    return ("".join(kept) + text[done:]).strip()


def _settled(text: str) -> tuple[str, list[_Edit]]:
    """Empty each comment that runs past its block, and read anew. With too many, the text ends at the next one."""
    for _ in range(min(MOST_PASSES, 2 + MOST_REREAD_CHARS // (len(text) + 1))):
        edits = sorted(set(_edits(Document(text))))
        if not (first := next((edit for edit in edits if edit.is_open), None)):
            return text, edits
        end = comment_end(text, first.start, len(text)) or len(text)
        text, cut = f"{text[: first.start]}%%%%{text[end:]}", first.start
    return text[:cut], [edit for edit in edits if edit.start < cut]


def _edits(document: Document) -> Iterator[_Edit]:
    """Yield each piece that only a wiki understands, and what is too large to be read."""
    text, cursor, line = document.text, 0, 0
    starts = [0, *itertools.accumulate(map(len, lines_of(text)))]
    for definition in document.env.get("references", {}).values():
        if not OUTWARD.match(definition["href"]):
            yield _Edit(starts[definition["map"][0]], starts[definition["map"][1]])
    for block in document.blocks:
        line = block.map[0] if block.map else line
        if block.type == "comment":
            start, cursor = block.meta["span"]
            yield _Edit(start, cursor)
        elif block.type == "inline" and block.map:
            # A token knows its place in the block's content, whose nth mark is also the nth in the block's source.
            in_text = _MARK.finditer(text, max(cursor, starts[line]))
            places = {a.start(): b.start() for a, b in zip(_MARK.finditer(block.content), in_text, strict=False)}
            cursor = max([cursor, *(place + 1 for place in places.values())])
            yield from _of_inline(document, block, places)
        elif block.type == "heading_open" and (marks := _HEADING.match(text, starts[line])):
            yield _Edit(*marks.span(1))
        elif block.type == "tr_close":  # The parser drops the cells beyond the last column.
            end = starts[line + 1] - text.endswith("\n", 0, starts[line + 1])
            if opener := COMMENT_OPENER.search(text, max(cursor, starts[line]), end):
                yield _Edit(opener.start(), end, is_open=not comment_end(text, opener.start(), end))
    if not document.whole:
        yield _Edit(starts[line], len(text))


def _of_inline(document: Document, block: Token, places: dict[int, int]) -> Iterator[_Edit]:
    if len(block.content) > MAX_INLINE_CHARS and (opener := COMMENT_OPENER.search(block.content)):
        yield _Edit(places[opener.start()], len(document.text))
    if block.level > 1 and (callout := _CALLOUT.match(block.content)):
        yield _Edit(places[0], places[0] + callout.end())
    for token in document.inline(block.content):
        if "start" in token.meta:
            yield from _of_token(token, document.text, places)


def _of_token(token: Token, text: str, places: dict[int, int]) -> Iterator[_Edit]:
    start = places[token.meta["start"]]
    if token.type == "wiki_link":
        yield _Edit(start, text.index("]]", start) + 2, "" if token.meta["is_embed"] else token.content)
    elif token.type == "block_id":
        yield _Edit(start, start + len(token.content))
    elif token.type in ("link_open", "image"):
        close = places[token.meta["close"]]
        if token.type == "image" and (link_of(token) or COMMENT_OPENER.search(token.content)):
            yield _Edit(start, close + token.meta["tail"])
        elif link_of(token):
            yield from (_Edit(start, start + 1), _Edit(close, close + token.meta["tail"]))
    else:
        yield _Edit(start, comment_end(text, start, len(text)) or len(text), is_open=token.type != "comment")
