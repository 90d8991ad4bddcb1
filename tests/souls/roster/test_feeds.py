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
