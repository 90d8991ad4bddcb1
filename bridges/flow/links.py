"""Finds the URLs that stand whole in a text. Fetching one of those tells its host only which was chosen. No I/O."""

import html
import itertools
import re
from collections.abc import Iterator
from urllib.parse import unquote_plus

from bridges.host.hosts import MAX_URL_CHARS

MAX_LINKS = 5000  # Of one text.
_URL = re.compile(rf"https?://[^\s<>\"\\]{{1,{MAX_URL_CHARS}}}")
_BARE = re.compile(rf"(?<![\w@/.:-])(?:[a-z0-9-]{{1,63}}\.){{1,8}}[a-z]{{2,24}}(?:/[^\s<>\"\\]{{0,{MAX_URL_CHARS}}})?")
_CLOSING = ".,;:!?*_'`)]}"


def spelling(url: str) -> str:
    """Spell a URL as it is compared. Nothing that is sent is evened out, since each choice could carry a bit."""
    url = url.strip().partition("#")[0]
    return url.removesuffix("/") if url.count("/") == 3 else url


def links_in(text: str, *, unless_in: str = "") -> set[str]:
    """Find the URLs of a text, less those that merely echo `unless_in`, the request that it answers."""
    found = (match[0] for match in _URL.finditer(text.replace("](", "] (").replace("\\/", "/")))
    links = {link for url in itertools.islice(found, MAX_LINKS) for link in _readings(url)}
    if not unless_in:
        return links
    asked = letters(unless_in)
    return {link for link in links if letters(link.partition("://")[2]) not in asked}


def links_meant_by(text: str) -> set[str]:
    """Find the URLs in a person's words, who may leave the scheme out."""
    bare = itertools.islice(_BARE.finditer(text), MAX_LINKS)
    return links_in(text) | {link for match in bare for link in _readings(f"https://{match[0]}")}


def _readings(found: str) -> Iterator[str]:
    """Give a URL with each amount of the punctuation that may end its sentence, its quotes or its Markdown link."""
    for url in {found, html.unescape(found) if "&amp;" in found else found}:
        shortest = len(url.rstrip(_CLOSING))
        yield from (spelling(url[:end]) for end in range(shortest, min(len(url), shortest + 3) + 1))


def letters(text: str) -> str:
    """Reduce a text to what outlasts any escaping, so that an echo is known in whatever form it returns."""
    return re.sub(r"[\W_]+", "", unquote_plus(unquote_plus(text)).lower())


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
