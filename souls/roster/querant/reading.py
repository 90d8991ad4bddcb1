"""Reads one feed or one page into the wiki. A note's name follows from its source, so reading twice adds nothing."""

import io
import re
import sys
import time
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unicodedata import normalize
from urllib.parse import urljoin, urlsplit
from xml.sax import SAXException

from bridges.host.fetch import MAX_BODY_BYTES
from souls.markup import to_excerpt, to_plain
from souls.roster import markdown
from souls.roster.habits import fingerprint, read, walk, write
from souls.roster.querant import json_feed, news
from souls.roster.readable import as_quote, readable
from souls.work import Work
from zoolib.errors import ZooError
from zoolib.text import one_line

RESEARCH = "wiki/research"
ENTRIES = f"{RESEARCH}/feeds"
WAITING = f"{RESEARCH}/waiting"
MOST_SEEN = 5000  # For each feed.
MOST_WAITING = 5000  # For each feed. Past it a run makes more notes than `per_feed`.
ENTRY_CHARS, PAGE_CHARS = 10_000, 100_000
PARSE_SECONDS = 60
MOST_EXPANDED = 16 << 20  # Characters.
_ENTITY = re.compile(rb"<!ENTITY[^>]*")
_LONG_BLANK = re.compile(rb"(?<!\s)\s{200,}")
_ENTRY_START = re.compile(rb"<(?:\w+:)?(?:item|entry)[\s>]", re.IGNORECASE)
_ENTRY_END = re.compile(rb"</(?:\w+:)?(?:item|entry)\s*>", re.IGNORECASE)
_FEED_END = re.compile(rb"</(?:\w+:)?(?:rss|feed|rdf)\s*>", re.IGNORECASE)
_CUT = f"the feed was cut at the size limit of {MAX_BODY_BYTES:,} bytes"
_NOT_ASCII = bytes(range(128, 256))


def read_feed(work: Work, url: str, on_note: Callable[[str], object] = str) -> str:
    """Store a feed's new entries, and tell the path of each note. A damaged feed raises an error after that."""
    fetched = work.call("web_download", url=url)
    body = b64decode(fetched["base64"])
    # A cut may fall inside a character, and feedparser would then take the whole feed for another encoding.
    feed: Any = _as_json(body, is_cut=fetched["cut"]) or _parse(body.rstrip(_NOT_ASCII), fetched["content_type"])
    if not feed.get("version"):
        raise ZooError(f"it is no RSS, Atom or JSON feed; a plain page belongs in souls.{work.name}.options.pages")
    address = fetched["url"].partition("?")[0]  # The query of a private feed holds its key, and notes get shared.
    ledger = f"{RESEARCH}/seen/{fingerprint(url)}.txt"
    seen = dict.fromkeys((read(work, ledger) or "").split())
    damage = _damage(feed, is_cut=fetched["cut"])
    # An entry that the damage has emptied is not marked as seen, so it is read once the feed is mended.
    entries = {_key(url, entry): entry for entry in feed["entries"][:MOST_SEEN] if not damage or _has_words(entry)}
    new = [key for key in entries if key not in seen]
    waiting = f"{WAITING}/{fingerprint(url)}"
    earlier = sorted(walk(work, waiting), key=lambda file: file["modified_ns"])
    room = max(0, work.options["per_feed"], len(earlier) + len(new) - MOST_WAITING)
    for file in earlier[:room]:
        if (note := read(work, file["path"])) is not None:
            write(work, path := ENTRIES + file["path"].removeprefix(waiting).removesuffix(".txt"), note)
            on_note(path)
            work.call("file_remove", path=file["path"])
    for place, key in enumerate(new, len(earlier)):  # The feed may drop an entry tomorrow, so each is stored today.
        name, note = _note_of(work, address, key, entries[key])
        write(work, f"{ENTRIES}/{name}" if place < room else f"{waiting}/{name}.txt", note)
        if place < room:
            on_note(f"{ENTRIES}/{name}")
    title = _text(feed["feed"].get("title_detail")) or urlsplit(url).hostname
    headlines = [_headline(address, entries[key]) for key in new[: news.MOST_OF_SOURCE]]
    news.add(work, markdown.inert(title, 80), len(new), headlines)
    if new:  # What the feed still carries is forgotten last.
        kept = [*(key for key in seen if key not in entries), *(key for key in entries if key in seen), *new]
        write(work, ledger, "".join(f"{key}\n" for key in kept[-MOST_SEEN:]))
    said = f"{len(new)} new of {len(entries)}"
    if len(feed["entries"]) > MOST_SEEN:
        said += f"; only its first {MOST_SEEN:,} entries were read"
    if (left := len(earlier) + len(new) - room) > 0:
        said += f"; kept for later runs: {left:,}"
    if damage:
        raise ZooError(f"{said}; {damage}, so entries may be missing")
    return said


def read_page(work: Work, url: str) -> str:
    fetched = work.call("web_fetch", url=url)
    path = f"{RESEARCH}/pages/{slug(url.partition('://')[2])}-{fingerprint(url)}.md"
    body, before = as_quote(readable(fetched["text"], PAGE_CHARS)), read(work, path)
    if before and before.split("\n\n", 2)[2:] == ([f"{body}\n"] if body else []):
        return "unchanged"
    source = f"Source: {markdown.link(url, url)}, read on {work.now:%Y-%m-%d}."
    title, name = fetched["title"] or url, markdown.inert(urlsplit(url).hostname, 80)
    news.add(
        work, name, 1, [f"{markdown.link(title, url)}{_gain(before, body) if before else ', read for the first time'}"]
    )
    write(work, path, markdown.page(title, source, body))
    return "changed" if before else "new"


def _gain(before: str, body: str) -> str:
    """Quote the first words that a page's note lacks."""
    old = set(before.split("\n"))
    gained = " ".join(line.lstrip("> #") for line in body.split("\n") if line not in old)
    words = re.sub(r"\]\(http[^)]*\)|\\(.)|[\[*`]", r"\1", gained[:2000]).replace("&lt;", "<").strip()
    return f" has changed: {markdown.inert(words, 200)}" if words else " has lost some text"


def slug(untrusted: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", normalize("NFC", untrusted[:200]).lower()))[:50].strip("-") or "untitled"


def _as_json(untrusted: bytes, *, is_cut: bool) -> dict[str, Any] | None:
    try:
        return json_feed.parse(untrusted)
    except ZooError:
        if is_cut:
            raise ZooError(f"{_CUT}, and JSON can only be read whole") from None
        raise


def _parse(untrusted: bytes, content_type: str) -> Any:
    """Parse a feed within bounds. feedparser takes quadratic time on many shapes, which would hang every run."""
    import feedparser
    from feedparser.encodings import convert_to_utf8

    try:
        # This is feedparser's own first step, taken early so that the guards see what its parser will.
        feed = convert_to_utf8({"content-type": content_type} if content_type else {}, untrusted.lstrip(), {})
        if max(map(len, _ENTITY.findall(feed)), default=0) * feed.count(b"&") > MOST_EXPANDED:
            raise ZooError("the feed's entities would make it too large to read")
        with _given_up_after(PARSE_SECONDS):
            feed = _without_unfinished_entry(_LONG_BLANK.sub(b"\n\n", feed))
            return feedparser.parse(io.BytesIO(feed), sanitize_html=False)
    except ZooError:
        raise
    except Exception:  # noqa: BLE001 - An element in the wrong place raises whatever its reader trips on.
        return {}


def _without_unfinished_entry(feed: bytes) -> bytes:
    """Drops the entry in which a feed breaks off. feedparser would give the stump, and it would count as seen."""
    rest = max((end.end() for end in _ENTRY_END.finditer(feed)), default=0)
    start = _ENTRY_START.search(feed, rest)
    return feed[: start.start()] if start and not _FEED_END.search(feed, rest) else feed


def _damage(feed: Any, *, is_cut: bool) -> str | None:
    if is_cut:
        return _CUT
    if isinstance(error := feed.get("bozo_exception"), SAXException):
        return f"the feed is malformed or cut off ({error.getMessage()})"
    return None


def _has_words(entry: Any) -> bool:
    return any(map(_text, [entry.get("title_detail"), *_bodies(entry)]))


@contextmanager
def _given_up_after(seconds: float) -> Iterator[None]:
    """Looks at the clock at each call of a function, since no signal reaches a duty's thread."""

    def look(*_: object) -> None:
        if time.monotonic() > deadline:
            raise ZooError(f"the feed is so tangled that it was not read in {seconds:g} s")

    deadline, before = time.monotonic() + seconds, sys.gettrace()
    sys.settrace(look)
    try:
        yield
    finally:
        sys.settrace(before)


def _key(url: str, entry: Any) -> str:
    return fingerprint([url, entry.get("id") or entry.get("link") or [entry.get("title"), entry.get("summary")]])


def _note_of(work: Work, url: str, key: str, entry: Any) -> tuple[str, str]:
    """Gives the name and the text of an entry's note."""
    title = _title(entry)
    body = max((_text(part, lambda html: to_excerpt(html, url)) for part in _bodies(entry)), key=len)
    link, date = _absolute(url, str(entry.get("link") or "")), entry.get("published") or dict(entry).get("updated")
    facts = [f"Source: {markdown.link(link, link)}", f"Feed: {markdown.link(url, url)}"]
    if date:
        facts.append(f"Published: {markdown.inert(date, 60)}")
    facts.append(f"Read: {work.now:%Y-%m-%d}")
    name = f"{slug(urlsplit(url).hostname or '')}/{slug(title)}-{key}.md"
    return name, markdown.page(title, markdown.bullets(facts), as_quote(readable(body, ENTRY_CHARS)))


def _headline(url: str, entry: Any) -> str:
    return markdown.link(one_line(_title(entry), 150), _absolute(url, str(entry.get("link") or "")))


def _title(entry: Any) -> str:
    """Give an entry's title, or for the post of a microblog its first words."""
    openings = (one_line(_text(part), 80) for part in _bodies(entry))
    return _text(entry.get("title_detail")) or next(filter(None, openings), "Untitled")


def _bodies(entry: Any) -> list[Any]:
    return [entry.get("summary_detail"), *(entry.get("content") or ())]


def _absolute(feed: str, untrusted_link: str) -> str:
    try:
        link = urljoin(feed, untrusted_link.strip())
    except ValueError:
        return feed
    return link if link.startswith(markdown.WEB) else feed


def _text(detail: Any, convert: Callable[[str], str] = to_plain) -> str:
    """Give a field's text. A feed can put anything there, by an element named like a key of feedparser's."""
    found = detail if isinstance(detail, dict) else {}
    value = str(found.get("value") or "").encode(errors="replace").decode()
    return convert(value) if "html" in str(found.get("type")) else value.strip()
