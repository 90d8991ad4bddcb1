"""Writing Markdown around text that someone else chose. Such text can start no link, image, tag, heading or row."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from zoolib.text import counted as counted
from zoolib.text import one_line

WEB = ("http://", "https://")
# An underscore inside a word is no markup, and names are full of them. A plain command of ours stays code.
_MARKUP = re.compile(
    r"(?P<command>(?<!`)`zoo [\w ./-]+`(?!`))|[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])|^[#>]|%(?=%)|&(?=#?\w+;)"
)


def inert(untrusted: object, limit: int = 300) -> str:
    """Escape a value as one line of plain text."""
    return escaped(one_line(str(untrusted), limit))


def escaped(line: str) -> str:
    return _MARKUP.sub(lambda found: found["command"] or f"\\{found[0]}", line).replace("<", "&lt;")


def quoted(untrusted: str, limit: int = 8000) -> str:
    """Escape a text as a block quote, which keeps its lines."""
    lines = (untrusted[:limit].strip() + ("…" if len(untrusted) > limit else "")).splitlines()
    return "\n".join(f"> {inert(line, limit)}".rstrip() for line in lines)


def link(untrusted_text: str, untrusted_target: str) -> str:
    """Write a link to a web address, or else to a path relative to the page."""
    return f"[{inert(untrusted_text)}]({address(untrusted_target)})"


def address(untrusted: str) -> str:
    return quote(untrusted[:2048], safe="/:?#=&%+@,;" if untrusted.startswith(WEB) else "/", errors="replace")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = [[f"{cell:,}" if isinstance(cell, int) else inert(cell, 500) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *body)) if body else ""


def bullets(items: Iterable[str], most: int = 200) -> str:
    """Write a list of items that are Markdown already."""
    listed = list(items)
    rest = [f"… and {len(listed) - most:,} more"] if len(listed) > most else []
    return "\n".join(f"- {item}" for item in listed[:most] + rest)


def joined(blocks: Iterable[str], limit: int) -> str:
    """Join the blocks that are not empty, and drop the lines that pass `limit` characters."""
    text = "\n\n".join(filter(None, blocks))
    return text if len(text) <= limit else text[:limit].rpartition("\n")[0] + "\n\n… and more."


def section(heading: str, body: str) -> str:
    return body and f"## {heading}\n\n{body}"


def page(title: str, *blocks: str) -> str:
    """Write a page with a title, leaving out empty blocks."""
    return "\n\n".join([f"# {inert(title)}", *filter(None, blocks)]) + "\n"
