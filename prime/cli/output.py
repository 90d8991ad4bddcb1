"""Printing. Whatever a soul, a file or a peer wrote stays text: no escape code of theirs reaches the terminal."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import click

from prime.control.progress import is_terminal, making_way
from zoolib.text import one_line, visible

T = TypeVar("T")
_COLOURS = {
    **dict.fromkeys(("idle", "ok", "healthy", "done"), "green"),
    **dict.fromkeys(("busy", "starting"), "cyan"),
    **dict.fromkeys(("paused", "stopped", "backoff", "cancelled", "warning", "waiting", "partial", "queued"), "yellow"),
    **dict.fromkeys(("failed", "hung", "unhealthy", "denied", "refused", "fault"), "red"),
}


class Word(NamedTuple):
    """A state or an outcome, which gets its colour."""

    text: str


class Whole(NamedTuple):
    """A cell that would mislead if it were cut, such as a key or a grant."""

    text: str


def paint(text: str, word: str | None = None, **style: Any) -> str:
    if os.environ.get("NO_COLOR") or not is_terminal(sys.stdout):
        return text
    return click.style(text, fg=_COLOURS.get(word or ""), **style)


def screen_size() -> tuple[int, int]:
    """Give the columns and rows. A pipe, and a terminal that does not say, count as 80 by 24."""
    columns, rows = os.get_terminal_size(sys.stdout.fileno()) if sys.stdout.isatty() else (0, 0)
    return max(columns or 80, 40), rows or 24


def write(trusted_text: str, *, err: bool = False) -> None:
    """Print text as it is, colours and all."""
    with making_way(trusted_text):
        click.echo(trusted_text, nl=False, err=err)


def say(text: str) -> None:
    """Print progress or advice on stderr."""
    write(visible(text) + "\n", err=True)


def show(text: str, *, end: str = "\n") -> None:
    write(visible(text) + end)


class ReplyStream(Protocol):
    """Prints a reply piece by piece."""

    def add(self, untrusted: str) -> None: ...

    def end(self) -> None:
        """Finish what has come, so that other output starts on a new line."""


class _PlainStream:
    _is_in_line, _held = False, ""  # A carriage return, until it shows whether a line feed follows.

    def add(self, untrusted: str) -> None:
        self._is_in_line = not untrusted.endswith("\n")
        text = (self._held + untrusted).replace("\r\n", "\n")
        self._held = "\r" if text.endswith("\r") else ""
        show(text.removesuffix("\r"), end="")

    def end(self) -> None:
        if self._is_in_line:
            self.add("\n")


def reply_stream() -> ReplyStream:
    if not _renders_markdown():
        return _PlainStream()
    from prime.cli.markdown import MarkdownStream

    return MarkdownStream()


def show_reply(untrusted: str, indent: str = "") -> None:
    """Print what a soul wrote: rendered on a terminal, and elsewhere as it is."""
    if _renders_markdown():
        from prime.cli.markdown import render

        lines = render(untrusted, screen_size()[0] - len(indent))
    else:
        lines = list(map(visible, untrusted.splitlines()))
    write("".join(f"{indent}{line}\n" if line else "\n" for line in lines))


def _renders_markdown() -> bool:
    return is_terminal(sys.stdout) and sys.stdout.encoding.lower() == "utf-8"


def show_json(value: object) -> None:
    write(json.dumps(value) + "\n")


def show_list(
    items: Sequence[T], as_json: bool, headings: Sequence[str], cells: Callable[[T], Sequence[object]], empty: str
) -> None:
    if as_json:
        for item in items:
            show_json(item)
    elif items:
        write("\n".join(table(headings, map(cells, items))) + "\n")
    else:
        say(empty)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Lay out rows under their headings.

    On a terminal the last column is cut to fit. A heading that starts with `>` aligns right.
    """
    body = [list(row) for row in rows]
    texts = [[h.lstrip(">") for h in headings], *([_text(cell) for cell in row] for row in body)]
    widths = [max(width_of(row[column]) for row in texts) for column in range(len(headings))]
    if sys.stdout.isatty():
        widths[-1] = min(widths[-1], max(20, screen_size()[0] - sum(w + 2 for w in widths[:-1])))
    lines = []
    for cells, row in zip([headings, *body], texts, strict=True):
        padded = []
        for heading, cell, text, width in zip(headings, cells, row, widths, strict=True):
            fitted = text if isinstance(cell, Whole) else _cut(text, width)
            room = " " * (width - width_of(fitted))
            fitted = room + fitted if heading[:1] == ">" else fitted + room
            padded.append(paint(fitted, cell.text) if isinstance(cell, Word) else fitted)
        lines.append("  ".join(padded).rstrip())
    return [paint(lines[0], dim=True), *lines[1:]]


def width_of(text: str) -> int:
    """Count the columns that a text fills. Only one that may hold wide characters or accents loads rich."""
    if text.replace("…", "").isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _cut(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    if text[:width].isascii():
        return text[: width - 1] + "…"
    from rich.cells import set_cell_size

    return set_cell_size(text, width - 1) + "…"


def _text(cell: object) -> str:
    if isinstance(cell, Whole):
        return visible(" ".join(cell.text.split()))
    return one_line(cell.text if isinstance(cell, Word) else "-" if cell is None else str(cell), 400)


def relative(moment: float | None) -> str:
    if moment is None:
        return "-"
    gap = moment - time.time()
    size, unit = next(
        (size, unit)
        for size, unit in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
        if abs(gap) >= 1.5 * size or size == 1
    )
    return f"in {gap / size:.0f}{unit}" if gap > 0 else f"{-gap / size:.0f}{unit} ago"


def clock_time(moment: float) -> str:
    return time.strftime("%m-%d %H:%M:%S", time.localtime(moment))
