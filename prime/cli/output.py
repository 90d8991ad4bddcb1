"""Printing. Whatever a soul, a file or a peer wrote stays text: no escape code of theirs reaches the terminal."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import click

from identities.text import one_line, visible

_COLOURS = {
    **dict.fromkeys(("idle", "ok", "healthy", "done"), "green"),
    **dict.fromkeys(("busy", "starting"), "cyan"),
    **dict.fromkeys(("paused", "stopped", "backoff", "cancelled", "warning", "waiting"), "yellow"),
    **dict.fromkeys(("failed", "hung", "unhealthy", "denied", "fault"), "red"),
}


class Word(NamedTuple):
    """A state or an outcome, which gets its colour."""

    text: str


def paint(text: str, word: str | None = None, **style: Any) -> str:
    if os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        return text
    return click.style(text, fg=_COLOURS.get(word or ""), **style)


def say(text: str) -> None:
    """Progress and advice, on stderr."""
    click.echo(visible(text), err=True)


def show(text: str, *, end: str = "\n") -> None:
    click.echo(visible(text) + end, nl=False)


def show_json(value: object) -> None:
    click.echo(json.dumps(value))


def show_list(
    items: Sequence[Any], as_json: bool, headings: Sequence[str], cells: Callable[[Any], Sequence[object]], empty: str
) -> None:
    if as_json:
        for item in items:
            show_json(item)
    elif items:
        click.echo("\n".join(table(headings, map(cells, items))))
    else:
        say(empty)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """On a terminal the last column is cut to fit. A heading that starts with `>` aligns right."""
    body = [list(row) for row in rows]
    texts = [[h.lstrip(">") for h in headings], *([_text(cell) for cell in row] for row in body)]
    widths = [max(len(row[column]) for row in texts) for column in range(len(headings))]
    if sys.stdout.isatty():
        widths[-1] = min(widths[-1], max(20, shutil.get_terminal_size().columns - sum(w + 2 for w in widths[:-1])))
    lines = []
    for cells, row in zip([headings, *body], texts, strict=True):
        padded = []
        for heading, cell, text, width in zip(headings, cells, row, widths, strict=True):
            fitted = one_line(text, width).rjust(width) if heading[:1] == ">" else one_line(text, width).ljust(width)
            padded.append(paint(fitted, cell.text) if isinstance(cell, Word) else fitted)
        lines.append("  ".join(padded).rstrip())
    return [paint(lines[0], dim=True), *lines[1:]]


def _text(cell: object) -> str:
    return one_line(cell.text if isinstance(cell, Word) else "-" if cell is None else str(cell), 400)


def relative(moment: float | None) -> str:
    if moment is None:
        return "-"
    gap = moment - time.time()
    size, unit = next(
        (size, unit)
        for size, unit in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
        if abs(gap) >= 2 * size or size == 1
    )
    return f"in {gap / size:.0f}{unit}" if gap > 0 else f"{-gap / size:.0f}{unit} ago"


def clock_time(moment: float) -> str:
    return time.strftime("%m-%d %H:%M:%S", time.localtime(moment))
