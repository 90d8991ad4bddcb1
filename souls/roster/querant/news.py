"""The one digest of a run. Its parts wait in a file until it is sent, so a cut or a refusal loses none."""

from contextlib import suppress

from souls.roster import markdown
from souls.roster.habits import read, write
from souls.work import Work
from zoolib.errors import ZooError
from zoolib.text import counted, parse_json, to_json

UNTOLD = "wiki/research/untold.jsonl"
MOST_OF_SOURCE = 10
MOST_LISTED = 40  # Of all sources, though each gets a line.
MOST_CHARS = 40_000
MOST_UNTOLD = 400  # Parts that wait for the next run. With more, the file could grow too large to read.

Part = tuple[str, int, list[str]]  # A source, how much is new in it, and the first lines of that.


def add(work: Work, source: str, count: int, lines: list[str]) -> None:
    """Keep a source's news. Its name and the lines are Markdown already."""
    if count:
        work.call("file_append", path=UNTOLD, text=to_json([source, count, lines[:MOST_OF_SOURCE]]) + "\n")


def deliver(work: Work, trouble: str) -> str:
    """Send what is new as one message, if anything is, and give its first line."""
    if (text := read(work, UNTOLD)) is None:
        return ""
    parts = []
    for line in dict.fromkeys(text.split("\n")):
        with suppress(ZooError, ValueError, TypeError):
            source, count, lines = parse_json(line)
            parts.append((str(source), int(count), list(map(str, lines))))
    headline = (
        f"{sum(count for _, count, _ in parts):,} new from {counted(len({part[0] for part in parts}), 'source')}."
    )
    if parts and work.holds("message_operator"):
        try:
            work.call("message_operator", text="\n\n".join(filter(None, [headline, _listing(parts), trouble])))
        except ZooError as error:
            work.partly_failed(f"The digest was not delivered, so the next run tries again: {error}")
            write(work, UNTOLD, "".join(f"{to_json(part)}\n" for part in _as_listed(parts[-MOST_UNTOLD:])))
            return headline
    work.call("file_remove", path=UNTOLD)
    return headline


def _as_listed(parts: list[Part]) -> list[Part]:
    """Leave each part the lines for which the digest has room."""
    share = max(1, MOST_LISTED // len(parts))
    return [(source, count, lines[:share]) for source, count, lines in parts]


def _listing(parts: list[Part]) -> str:
    blocks = []
    for source, count, shown in _as_listed(parts):
        rest = count - len(shown)
        more = [f"… and {rest:,} more, in wiki/research"] if rest else []
        blocks.append(f"**{source}**\n{markdown.bullets(shown + more)}")
    return markdown.joined(blocks, MOST_CHARS)
