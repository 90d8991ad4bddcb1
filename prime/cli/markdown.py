"""Renders a soul's Markdown for a terminal, whole or as it streams. It loads rich, so import it only to use it.

The text is a model's. It can emit no escape sequence and hide nothing: each link shows its target, and a block that
would lose a letter in rendering is printed as it was written.
"""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console
from rich.markdown import Heading, Markdown, TextElement
from rich.segment import Segment, Segments
from rich.text import Text
from rich.theme import Theme

from prime.cli.output import screen_size, write
from zoolib.text import lines_of, visible

MAX_BLOCK_CHARS = 20_000  # A longer paragraph, list or table is printed as it was written.
MAX_CELLS = 2000  # So is a table with more. Its short rows are filled up, so few characters can make many cells.
REDRAW_SECONDS = 0.05
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "cyan"})  # Rich's assume a black background.
_CODE = ("fence", "code_block")


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


# HTML and the definitions of links would not be shown, and an entity can spell a control character.
_PARSER = _Parser("commonmark", {"html": False}).enable("table").disable(["reference", "entity"])


class _Heading(Heading):
    LEVEL_ALIGN = {}


class _Code(TextElement):
    style_name = "markdown.code_block"

    def __rich_console__(self, *_: object) -> Iterator[Text]:
        self.text.rstrip()
        yield self.text


class _Markdown(Markdown):
    elements = Markdown.elements | {"heading_open": _Heading} | dict.fromkeys(_CODE, _Code)


def render(untrusted: str, width: int) -> list[str]:
    """Give the lines to print, with their styles."""
    console = Console(width=width, height=24, force_terminal=True, theme=_THEME)
    rendered = (_render_block(console, block) for block in _blocks(untrusted.replace("\r\n", "\n")))
    return [line for lines in rendered if lines for line in ("", *lines)][1:]


def _blocks(text: str) -> list[str]:
    """Split text before each paragraph, list, table and the like, but for the first."""
    lines, tokens = lines_of(text), list[Token]()
    _PARSER.block.parse(text, _PARSER, {}, tokens)
    starts = [token.map[0] for token in tokens if token.map and token.level == 0]
    return ["".join(lines[start:end]) for start, end in pairwise([0, *starts[1:], len(lines)])]


def _render_block(console: Console, untrusted: str) -> list[str]:
    source = visible(untrusted)
    as_written = source.strip("\n").split("\n") if source.strip() else []
    if len(source) > MAX_BLOCK_CHARS or not (tokens := _PARSER.parse(source)):
        return as_written
    kinds = Counter(token.type for token in tokens)
    if kinds["th_open"] > console.width // 2 or kinds["td_open"] > MAX_CELLS:
        return as_written
    code = [token for token in tokens if token.type in _CODE]
    if tokens == code and len(code) == 1:  # Left for the terminal to wrap, so that it can be copied.
        style = console.get_style("markdown.code_block")
        lines = [[Segment(line, style)] for line in code[0].content.rstrip("\n").split("\n")]
    else:
        markdown = _Markdown("")
        markdown.parsed = list(_showing_all(tokens))
        lines = console.render_lines(markdown, pad=False)
    shown = "".join(segment.text for line in lines for segment in line)
    languages = "".join(token.info.strip().partition(" ")[0][:20] for token in code)
    if _letters(source) - _letters(shown + languages):
        return as_written
    return "\n".join(_styled(console, line) for line in lines).strip("\n").split("\n")


def _showing_all(tokens: Iterable[Token]) -> Iterator[Token]:
    """Flatten the tokens. Each link and image becomes its text and its target, and each line end stays one."""
    target = ""
    for token in tokens:
        if token.type == "link_open":
            target = "" if token.markup == "autolink" else _target(token)
        elif token.type == "link_close":
            yield _text(target)
        elif token.type == "image":
            yield _text(token.content + _target(token))
        elif token.children is not None:
            yield from _showing_all(token.children)
        else:
            yield _text("\n") if token.type == "softbreak" else token


def _target(link: Token) -> str:
    return f" ({' '.join(str(link.attrs[key]) for key in ('href', 'src', 'title') if key in link.attrs)})"


def _text(text: str) -> Token:
    return Token("text", "", 0, content=visible(text))


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, text))


def _styled(console: Console, line: list[Segment]) -> str:
    """Spell a line with its styles, less the spaces with which rich fills it up."""
    while line and not line[-1].text.strip(" "):
        line = line[:-1]
    last = [Segment(segment.text.rstrip(" "), segment.style) for segment in line[-1:]]
    with console.capture() as captured:
        console.print(Segments(line[:-1] + last), crop=False, end="")
    return captured.get()


class MarkdownStream:
    """Prints each block once it is whole, and meanwhile keeps redrawing a draft of it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._unprinted = ""
        self._draft_rows = 0
        self._has_printed = False

    def add(self, untrusted: str) -> None:
        with self._lock:
            self._unprinted += untrusted
            if self._timer is None:
                self._timer = threading.Timer(REDRAW_SECONDS, self._redraw)
                self._timer.daemon = True
                self._timer.start()

    def end(self) -> None:
        """Print the rest, and leave the cursor on a new line. Text that comes later is a new document."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._draw(self._unprinted, "")
            self._has_printed = False

    def _redraw(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():
                ended_lines = self._unprinted[: self._unprinted.rfind("\n") + 1]  # Half a line may yet join a block.
                whole = "".join(_blocks(ended_lines)[:-1])
                self._draw(whole, self._unprinted[len(whole) :])

    def _draw(self, whole: str, rest: str) -> None:
        columns, rows = screen_size()
        text = "\r" + "\x1b[A" * (self._draft_rows - 1) + "\x1b[J" if self._draft_rows else ""
        if lines := self._lines(whole, columns):
            text, self._has_printed = text + "\n".join(lines) + "\n", True
        # The cursor cannot go back above the screen, nor count the rows of a line that the terminal has wrapped.
        if draft := self._lines(rest, columns)[-max(1, rows - 1) :]:
            text += "\x1b[?7l" + "\n".join(draft) + "\x1b[?7h"
        self._unprinted, self._draft_rows, self._timer = rest, len(draft), None
        write(text)

    def _lines(self, text: str, columns: int) -> list[str]:
        lines = render(text, columns)
        return ["", *lines] if lines and self._has_printed else lines
