"""Markdown as markdown-it's tokens, with three more kinds: `wiki_link`, `block_id` and `comment`.

HTML other than a comment is text. Blocks are parsed first and their contents on demand, which is the costly half.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_block import StateBlock, reference
from markdown_it.rules_inline import StateInline, image, link
from markdown_it.token import Token

MOST_TOKENS = 100_000  # A paragraph takes three, and an item of a list five.
MAX_INLINE_CHARS = 64 << 10  # A longer paragraph is plain text.
WIKI_LINK = re.compile(r"(!?)\[\[([^\[\]\n]{1,600})\]\](?!\(https?://)")  # `[[1]](https://…)` is a web link.
_BLOCK_ID = re.compile(r"(?<!\S)\^([A-Za-z0-9-]{1,100})\Z")
_CLOSERS = {"<!--": "-->", "%%": "%%"}
COMMENT_OPENER = re.compile("|".join(_CLOSERS))
_SIZE = re.compile(r"\d+(x\d+|px|%)?|left|center|right")  # What follows the bar in `![[photo.png|300]]`.


@dataclass
class Document:
    """The blocks of a text with plain line ends. A text that has too many keeps the first, and is not `whole`."""

    text: str
    is_note: bool = True  # Otherwise `[[links]]`, block ids and `%%` are text, as they are in a chat.
    blocks: list[Token] = field(init=False)
    whole: bool = field(init=False, default=True)
    env: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        self.blocks, self.env = _Tokens(), {"is_note": self.is_note}
        try:
            _PARSER.block.parse(self.text, _PARSER, self.env, self.blocks)
        except OverflowError:
            self.whole = False

    def inline(self, source: str) -> list[Token]:
        """Parse the content of an `inline` block."""
        if len(source) > MAX_INLINE_CHARS:
            return [Token("text", "", 0, content=source)]
        return _PARSER.inline.parse(source, _PARSER, self.env, [])


def words_of(tokens: list[Token]) -> str:
    """Give what a reader sees of inline tokens, with no markup."""
    pieces = (" " if token.type.endswith("break") else token.content for token in tokens if not token.hidden)
    return "".join(pieces).strip()


def comment_end(text: str, start: int, end: int, is_note: bool = True) -> int | None:
    """Give the end of the comment that opens at `start`. One that is not closed before `end` is no comment."""
    for opener, closer in _CLOSERS.items():
        if text.startswith(opener, start) and (is_note or opener != "%%"):
            found = text.find(closer, start + 2, min(end, _last(text, closer) + len(closer)))
            return found + len(closer) if found >= 0 else None
    return None


@lru_cache(maxsize=4)
def _last(text: str, closer: str) -> int:
    """Find the last closer once, so that each of many unclosed comments does not search to the end."""
    return text.rfind(closer)


class _Tokens(list[Token]):
    """A list of at most `MOST_TOKENS`. A table's short rows are filled up, so a few bytes can make many cells."""

    def append(self, token: Token) -> None:
        if len(self) >= MOST_TOKENS:
            raise OverflowError
        super().append(token)


def _wiki_link(state: StateInline, silent: bool) -> bool:
    """Read `[[target|label]]`. Its `content` is what a reader sees, and Foam may define its address further down."""
    found = state.env["is_note"] and WIKI_LINK.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    target, *labels = (part.strip() for part in re.split(r"\\?\|", found[2]))
    if not target:
        return False
    if not silent:
        label = "|".join(part for part in labels if not (found[1] and _SIZE.fullmatch(part)))
        token = state.push("wiki_link", "", 0)
        token.content = label or re.sub(r"#\^.*", "", target).strip("#") or target
        token.content = token.content if label else re.sub(r"#(?=\w)", " > ", token.content)
        definitions = state.env.get("references", {})
        definition = definitions.get(normalizeReference(found[2])) or definitions.get(normalizeReference(target))
        token.meta = {"start": state.pos, "target": target, "is_embed": bool(found[1]), "definition": definition}
    state.pos = found.end()
    return True


def _block_id(state: StateInline, silent: bool) -> bool:
    found = state.env["is_note"] and _BLOCK_ID.match(state.src, state.pos)
    if not found or found.end() > state.posMax:
        return False
    if not silent:
        token = state.push("block_id", "", 0)
        token.content, token.hidden, token.meta = found[0], True, {"start": state.pos}
    state.pos = found.end()
    return True


def _inline_comment(state: StateInline, silent: bool) -> bool:
    """Read a comment. An opener that its block does not close is text, but keeps its place for `for_readers`."""
    if not (end := comment_end(state.src, state.pos, state.posMax, state.env["is_note"])):
        if silent or not state.env["is_note"] or not (opener := COMMENT_OPENER.match(state.src, state.pos)):
            return False
        token = state.push("text_special", "", 0)
        token.content, token.meta, end = opener[0], {"start": state.pos}, opener.end()
    elif not silent:
        token = state.push("comment", "", 0)
        token.hidden, token.meta = True, {"start": state.pos}
    state.pos = end
    return True


def _block_comment(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Read a comment that begins a line, and may hold blank ones. What follows it in its last line is a paragraph."""
    start = state.bMarks[line] + state.tShift[line]
    end = comment_end(state.src, start, state.eMarks[end_line - 1], state.env["is_note"])
    if not end or state.is_code_block(line):
        return False
    last = line + state.src.count("\n", start, end)
    rest = state.src[end : state.eMarks[last]].strip()
    if rest and last == line:
        return False
    if not silent:
        token = state.push("comment", "", 0)
        token.hidden, token.map, token.meta = True, [line, last + 1], {"span": (start, end)}
        if rest:
            state.push("paragraph_open", "p", 1).map = [last, last + 1]
            token = state.push("inline", "", 0)
            token.content, token.map = rest, [last, last + 1]
            state.push("paragraph_close", "p", -1)
        state.line = last + 1
    return True


def _definition(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Read a link's definition, but not a footnote such as `[^1]: Ibid.`, which has the same shape."""
    is_footnote = state.src.startswith("[^", state.bMarks[line] + state.tShift[line])
    return not is_footnote and reference(state, line, end_line, silent)


def _placed(rule: Callable[[StateInline, bool], bool], state: StateInline, silent: bool) -> bool:
    """Read a link or an image by markdown-it's rule, and note where it and the `](address)` after its words lie."""
    start, count = state.pos, len(state.tokens)
    if not rule(state, silent):
        return False
    if not silent:
        token = next(token for token in state.tokens[count:] if token.type != "text")
        close = parseLinkLabel(state, state.src.index("[", start))
        token.meta |= {"start": start, "close": close, "tail": state.pos - close}
    return True


_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.block.ruler.before("table", "comment", _block_comment, {"alt": ["paragraph", "reference", "blockquote"]})
_PARSER.block.ruler.at("reference", _definition)
_PARSER.inline.ruler.before("link", "wiki_link", _wiki_link)
_PARSER.inline.ruler.at("link", partial(_placed, link))
_PARSER.inline.ruler.at("image", partial(_placed, image))
_PARSER.inline.ruler.push("block_id", _block_id)
_PARSER.inline.ruler.push("comment", _inline_comment)
