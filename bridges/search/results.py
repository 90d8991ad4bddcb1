"""Finds the links of a search's results, in each form that a soul may be given. No I/O."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qs, unquote, urlsplit

from bridges.flow.links import letters, spelling

_HREF = re.compile(r"""\bhref=(?:"([^"]{1,4096})"|'([^']{1,4096})')""")


def links_of(untrusted_body: str, *, unless_in: str = "") -> set[str]:
    """Give the results' links, less those that echo `unless_in`, the query."""
    asked = letters(unless_in)
    found = {url for url in _urls(untrusted_body) if url.startswith(("http://", "https://"))}
    kept = {url for url in found if not (unless_in and _echoes(url, asked))}
    return {spelling(form) for url in kept for form in (url, unquote(url).replace(" ", "+"))}  # ddgs unquotes.


def _echoes(url: str, asked: str) -> bool:
    """Whether a URL was taken from the query, or is a search for it elsewhere."""
    rest = url.partition("://")[2].removeprefix("www.")
    return letters(rest) in asked or asked in letters(rest.partition("?")[2])


def _urls(body: str) -> Iterator[str]:
    if body.lstrip().startswith("<"):
        for href in _HREF.finditer(body):
            with suppress(ValueError):
                url = html.unescape(href[1] or href[2])
                yield from parse_qs(urlsplit(url).query).get("uddg", [url])  # DuckDuckGo may wrap a link in its own.
        return
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"results": list(results)} | {"web": {"results": list(results)}}:
                yield from (str(each.get("url")) for each in results if isinstance(each, dict))
