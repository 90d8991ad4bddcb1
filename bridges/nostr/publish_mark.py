"""Reads the mark `publish: true`, by which a wiki page is offered for a public post."""

import re

from zoolib.front_matter import FRONT_MATTER

_QUOTE, _GAP = "[\"'“”‘’]?", r"[^\S\n]*"
_MARK = re.compile(rf"^{_QUOTE}publish{_QUOTE}{_GAP}:{_GAP}{_QUOTE}(true|yes){_QUOTE}{_GAP}(#.*)?$\n?", re.I | re.M)


def marked_body(text: str) -> str | None:
    """Give a page less its mark, or None without one. The mark is in the front matter, or else on line one."""
    if front := FRONT_MATTER.match(text):
        return text[front.end() :].strip() if _MARK.search(front[1]) else None
    mark = _MARK.match(text := text.lstrip())
    return text[mark.end() :].strip() if mark else None


def as_post(body: str) -> str:
    """Give a page's words for those who lack the wiki: with no `[[link]]`, embed, comment or heading mark."""
    from zoolib.wiki.readers import for_readers  # Here, since Prime seldom needs a Markdown parser.

    return for_readers(body)
