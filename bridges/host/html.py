"""Turns the body of a response into text."""

import re
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import urljoin

from w3lib.encoding import html_to_unicode

from zoolib.errors import ZooError
from zoolib.text import one_line, visible

MAX_LINKS = 500
MAX_TAG_CHARS = 32 << 10

_TEXTUAL = re.compile(r"|text/.*|.*[/+](xml|json)|application/(javascript|toml|yaml|octet-stream)")
_FEED = re.compile(r"<(rss|feed|rdf:RDF)[\s>]")
_INDIGESTIBLE = re.compile(r";base64,[\w+/=]{256,}|&#\d{16,};?")
_UNSEEN = {"script", "style", "template", "svg", "title"}
_BLOCKS = set("p div section article header footer main nav aside ul ol dl table blockquote pre form hr".split())
_OPENINGS = {"li": "\n- ", "br": "\n", "tr": "\n", "dt": "\n", "dd": "\n", "td": " ", "th": " "}
_HEADINGS = {f"h{level}": f"\n\n{'#' * level} " for level in range(1, 7)}


@dataclass(frozen=True)
class Page:
    url: str  # After redirects.
    title: str
    text: str


def read(url: str, content_type: str, untrusted_body: bytes) -> Page:
    """Turn a response into a page. HTML is reduced to text, while feeds and other text stay as they are."""
    media_type = content_type.split(";")[0].strip().lower()
    text = text_of(content_type, untrusted_body) if _TEXTUAL.fullmatch(media_type) else "\x00"
    if "\x00" in text[:4096]:
        raise ZooError(f"{url} is not text but {one_line(media_type, 60) or 'binary data'}")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    start = text[:1024].lstrip()
    if ("html" in media_type or start.lower().startswith(("<!doctype html", "<html"))) and not _FEED.search(start):
        return reduce_html(text, url)
    return Page(url, "", visible(text))


def reduce_html(untrusted: str, url: str = "") -> Page:
    """Reduce HTML to its title and text. Links are kept only if `url` says what they are relative to."""
    reader = _Reader(url)
    # Fed in pieces, so that no one match holds the interpreter for long. Never closed: that takes quadratic time.
    markup = _INDIGESTIBLE.sub("", untrusted).replace("<![", "<!-[") + "<p>"
    for start in range(0, len(markup), MAX_TAG_CHARS):
        reader.feed(markup[start : start + MAX_TAG_CHARS])
        if len(reader.rawdata) > MAX_TAG_CHARS and not reader.cdata_elem:
            reader.reset()
    text = "\n".join(line.rstrip() for line in "".join(reader.pieces).split("\n"))
    return Page(url, one_line(reader.title), visible(re.sub(r"\n{3,}", "\n\n", text).strip()))


def text_of(content_type: str, untrusted_body: bytes) -> str:
    """Decode a body as a browser does."""
    return html_to_unicode(content_type, untrusted_body)[1]


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.pieces: list[str] = ["\n"]
        self.title = ""
        self._url, self._link, self._links = url, "", 0
        self._inside = ""  # The unseen element that we are in.
        self._verbatim = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._inside or tag in _UNSEEN:
            self._inside = self._inside or tag
        elif tag == "a":
            self._link = self._resolve(dict(attrs).get("href") or "#")
        elif opening := "\n\n" if tag in _BLOCKS else _HEADINGS.get(tag) or _OPENINGS.get(tag):
            self.pieces.append(opening)
            self._verbatim |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if self._inside:
            self._inside = "" if tag == self._inside else self._inside
        elif tag == "a" and self._link:
            self.pieces.append(f" ({self._link})")
            self._link = ""
        elif tag in _BLOCKS or tag in _HEADINGS:
            self.pieces.append("\n\n")
            self._verbatim &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if self._inside == "title":
            self.title = self.title or data
        elif not self._inside:
            text = data if self._verbatim else re.sub(r"\s+", " ", data)
            if text := text.lstrip(" ") if self.pieces[-1][-1].isspace() and not self._verbatim else text:
                self.pieces.append(text)

    def _resolve(self, href: str) -> str:
        if not self._url or href.startswith("#") or self._links >= MAX_LINKS:
            return ""
        self._links += 1
        with suppress(ValueError):
            if (link := urljoin(self._url, href.strip())).startswith(("http://", "https://")):
                return one_line(link, 500)
        return ""
