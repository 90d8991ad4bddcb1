import json
from base64 import b64encode
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from souls.roster.querant import reading
from zoolib.errors import ZooError

FEED = '{}<rss version="2.0"><channel><item><title>Café à Noël</title></item></channel></rss>'


@pytest.mark.parametrize("content_type", ["", "text/xml", "application/rss+xml", "text/html"])
@pytest.mark.parametrize(
    ("declared", "encoding"), [("", "latin-1"), ("", "utf-8"), ("", "utf-8-sig"), ("", "utf-16"), ("cp850", "cp850")]
)
def test_a_feed_keeps_its_accents(declared, encoding, content_type):
    body = FEED.format(declared and f'<?xml version="1.0" encoding="{declared}"?>').encode(encoding)
    assert reading._parse(body, content_type).entries[0].title == "Café à Noël"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_that_would_swell_a_feed_are_refused_in_any_encoding(encoding):
    start = f'<!DOCTYPE rss [<!ENTITY a "{"a" * 50_000}">]>{"&a;" * 1000}'
    with pytest.raises(ZooError, match="too large"):
        reading._parse(FEED.format(start).encode(encoding), "")


ITEMS = [
    {"id": 1, "url": "/a", "title": "Café", "content_html": "<h2>Tea</h2><img src='/t.png' alt='pot'>"},
    {"id": "2", "external_url": "https://example.org/b", "content_text": "A post with no title.", "title": None},
    "no item",
]
JSON_FEED = {"version": "https://jsonfeed.org/version/1.1", "title": "News", "items": ITEMS}


def notes_of(body, *, is_cut=False, url="https://example.org/f"):
    fetched = {"base64": b64encode(body), "content_type": "text/plain", "cut": is_cut, "url": url}
    written = {}

    def call(method, path="", text="", **_):
        written[path] = text
        return {"web_download": fetched, "file_walk": []}.get(method)

    work = SimpleNamespace(call=call, name="querant", now=datetime(2027, 1, 5, tzinfo=UTC), options={"per_feed": 9})
    reading.read_feed(work, fetched["url"])
    return [text for path, text in written.items() if path.endswith(".md")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_json_feed_gives_notes_like_any_other(encoding):
    first, second = notes_of(f"\r\n{json.dumps(JSON_FEED, ensure_ascii=False)}".encode(encoding))
    assert first.startswith("# Café\n\n- Source: [https://example.org/a]")
    assert first.endswith("> ## Tea\n>\n> [pot](https://example.org/t.png)\n")
    assert second.startswith("# A post with no title.\n\n- Source: [https://example.org/b]")


@pytest.mark.parametrize(
    ("body", "is_cut", "why"),
    [
        (json.dumps(JSON_FEED).encode()[:-9], False, "malformed or cut off"),
        (json.dumps(JSON_FEED).encode()[:-9], True, "size limit"),
        (json.dumps(JSON_FEED, ensure_ascii=False).encode("cp1252"), False, "not in UTF-8"),
        (b'{"error": "log in first"}', False, "lacks the `version` and `items`"),
        (b'{"items": ' + b"[" * 100_000, False, "malformed"),
    ],
    ids=["broken", "cut", "cp1252", "other", "deep"],
)
def test_json_that_is_no_whole_feed_is_refused_with_its_cause(body, is_cut, why):
    with pytest.raises(ZooError, match=why):
        notes_of(body, is_cut=is_cut)


def test_no_note_holds_the_key_of_a_private_feed():
    feed = JSON_FEED | {"items": [*ITEMS, {"id": 3, "title": "No link"}]}
    notes = notes_of(json.dumps(feed).encode(), url="https://example.org/f?key=made-up")
    assert len(notes) == 3 and all("Feed: [https://example.org/f]" in note and "made-up" not in note for note in notes)


def test_a_notes_name_keeps_accents_that_were_written_apart():
    assert reading.slug("Cre\u0300me bru\u0302le\u0301e") == "crème-brûlée"
