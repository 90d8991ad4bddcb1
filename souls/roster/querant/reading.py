"""Reads one feed or one page into the wiki. A note's name follows from its source, so reading twice adds nothing."""

import io
import re
from typing import Any
from urllib.parse import urljoin, urlsplit

from bridges.web.page import reduce_html
from identities.errors import ZooError
from souls.roster import markdown
from souls.roster.habits import fingerprint, read, write
from souls.work import Work

RESEARCH = "wiki/research"
ENTRIES = f"{RESEARCH}/feeds"
MOST_SEEN = 5000  # For each feed.
ENTRY_CHARS, PAGE_CHARS = 10_000, 100_000
_CUT = re.compile(r"\[(cut at the size limit of [\d,]+ bytes)\]\Z")


def read_feed(work: Work, url: str) -> str:
    import feedparser

    fetched = work.call("web_fetch", url=url)
    headers = {"content-type": "application/xml; charset=utf-8"}
    try:  # Given a string, feedparser would take it for a file's name.
        feed = feedparser.parse(
            io.BytesIO(fetched["text"].strip().encode()), response_headers=headers, sanitize_html=False
        )
    except (ValueError, OverflowError, LookupError, AssertionError, RecursionError):
        feed = {}
    if not feed.get("version"):
        raise ZooError(f"it is no RSS or Atom feed; a plain page belongs in souls.{work.name}.options.pages")
    ledger = f"{RESEARCH}/seen/{fingerprint(url)}.txt"
    seen = dict.fromkeys((read(work, ledger) or "").split())
    entries = {_key(url, entry): entry for entry in feed.entries[:MOST_SEEN]}
    new = [key for key in entries if key not in seen][: max(0, work.options["per_feed"])]
    for key in new:
        _note_entry(work, fetched["url"], key, entries[key])
    if new:  # What the feed still carries is forgotten last.
        kept = [*(key for key in seen if key not in entries), *(key for key in entries if key in seen), *new]
        write(work, ledger, "".join(f"{key}\n" for key in kept[-MOST_SEEN:]))
    cut = _CUT.search(fetched["text"][-100:])
    return f"{len(new)} new of {len(entries)}" + (f"; the feed was {cut[1]}" if cut else "")


def read_page(work: Work, url: str) -> str:
    fetched = work.call("web_fetch", url=url)
    path = f"{RESEARCH}/pages/{slug(url.partition('://')[2])}-{fingerprint(url)}.md"
    body, before = markdown.quoted(fetched["text"], PAGE_CHARS), read(work, path)
    if before and before.split("\n\n", 2)[2:] == ([f"{body}\n"] if body else []):
        return "unchanged"
    source = f"Source: {markdown.link(url, url)}, read on {work.now:%Y-%m-%d}."
    write(work, path, markdown.page(fetched["title"] or url, source, body))
    return "changed" if before else "new"


def slug(untrusted: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", untrusted[:200].lower()))[:50].strip("-") or "untitled"


def _key(url: str, entry: Any) -> str:
    return fingerprint([url, entry.get("id") or entry.get("link") or [entry.get("title"), entry.get("summary")]])


def _note_entry(work: Work, url: str, key: str, entry: Any) -> None:
    title = _text(entry.get("title_detail")) or "Untitled"
    body = max(map(_text, [entry.get("summary_detail"), *entry.get("content", [])]), key=len)
    link, date = _absolute(url, entry.get("link", "")), entry.get("published") or dict(entry).get("updated")
    facts = [f"Source: {markdown.link(link, link)}", f"Feed: {markdown.link(url, url)}"]
    facts += [f"Published: {markdown.inert(date, 60)}"] * bool(date) + [f"Read: {work.now:%Y-%m-%d}"]
    path = f"{ENTRIES}/{slug(urlsplit(url).hostname or '')}/{slug(title)}-{key}.md"
    write(work, path, markdown.page(title, markdown.bullets(facts), markdown.quoted(body, ENTRY_CHARS)))


def _absolute(feed: str, untrusted_link: str) -> str:
    try:
        link = urljoin(feed, untrusted_link.strip())
    except ValueError:
        return feed
    return link if link.startswith(("http://", "https://")) else feed


def _text(detail: Any) -> str:
    value = (detail.get("value", "") if detail else "").encode(errors="replace").decode()
    return reduce_html(value).text if value and "html" in detail.get("type", "") else value.strip()
