"""Cuts Markdown into pieces that each fit a message, and each stand alone. No I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

VERBATIM_CHARS = 1500


@dataclass
class _Line:
    """A line, or a part of a long one, with what a cut before it takes."""

    text: str
    ease: int = 1  # How good a place for a cut this is.
    closing: str = ""  # It ends the piece before the cut.
    opening: str = ""  # It starts the piece after the cut.


def verbatim(text: str) -> list[str]:
    """Cut text into code blocks, so that no platform makes a link of it or hides any."""
    text = text.replace("`", "\\u0060")
    return [f"```\n{text[at : at + VERBATIM_CHARS]}\n```" for at in range(0, len(text), VERBATIM_CHARS)]


def unlinked(text: str) -> list[str]:
    """Do as `verbatim` does for the Zoo's own prose, in which a backtick is only a quotation mark."""
    return verbatim(text.replace("`", "'"))


def split(markdown: str, limit: int) -> list[str]:
    """Cut between blocks if possible, else between lines, else between words.

    A block of code is closed and opened again, and a table gets its head again. Lengths are in UTF-16.
    """
    if length(markdown) <= limit:
        return [markdown] if markdown.strip() else []
    lines, pieces, start = list(_lines(markdown, limit // 4)), [], 0
    while start < len(lines) - 1:
        end = _best_cut(lines, start, limit)
        text = "".join(line.text for line in lines[start:end])
        pieces.append(lines[start].opening + text.rstrip("\n") + lines[end].closing)
        start = end
    return [piece.strip("\n") for piece in pieces if piece.strip()]


def length(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def _best_cut(lines: list[_Line], start: int, limit: int) -> int:
    used, best = length(lines[start].opening), (False, 0, start + 1)
    for end in range(start + 1, len(lines)):
        used += length(lines[end - 1].text)
        if used + length(lines[end].closing) > limit:
            break
        best = max(best, (used > limit // 3 or end == len(lines) - 1, lines[end].ease, end))
    return best[2]


def _lines(markdown: str, longest: int) -> Iterator[_Line]:
    """Give the lines, and an empty one for the end. No part, opening or closing has more than `longest` units."""
    lines = [_Line(f"{text}\n", ease=1 + (text[:1] != " ")) for text in re.split(r"\r\n?|\n", markdown)]
    for token in _parser().parse(markdown):
        first, end = token.map or (0, 0)
        if token.map and token.level == 0:
            lines[first].ease = 3
        if token.type == "fence":
            opening, closing = f"{token.markup}{token.info}\n", f"\n{token.markup}"
            _mark(lines[first + 1 : end], opening, closing, longest)
            lines[end - 1].ease = lines[min(first + 1, end - 1)].ease = 0  # Either would leave an empty block.
        elif token.type == "table_open":
            _mark(lines[first + 2 : end], lines[first].text + lines[first + 1].text, "", longest)
            lines[first + 1].ease = 0
    for line in lines:
        size = longest // 2  # A character may take two units.
        parts = re.findall(rf"(?s).{{1,{size}}}(?:(?<=\s)|\Z)|.{{{size}}}", line.text)
        yield _Line(parts[0], line.ease, line.closing, line.opening)
        yield from (_Line(part, 0, line.closing, line.opening) for part in parts[1:])
    yield _Line("", ease=4)


def _mark(lines: list[_Line], opening: str, closing: str, longest: int) -> None:
    if length(opening) <= longest:
        for line in lines:
            line.opening, line.closing, line.ease = opening, closing, 1


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # Here, since most Zoos never send a long message.

    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
