"""Downloads as text: the conversion itself, and the sandbox in which it runs."""

import asyncio
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.web import pages
from prime.sandbox.programs import Programs
from souls.markup import leads_of, split_menus, to_excerpt, to_markdown, to_plain
from tests.support.documents import package, paragraph, pdf
from zoolib.errors import ZooError

URL = "https://example.org/a/"


def read(content_type, body, url=URL, enforced=True):
    return asyncio.run(pages.PageReader(Programs(enforced=enforced)).read(url, content_type, body))


def rows(html):
    lines = [line for line in to_markdown(html, URL).text.splitlines() if line.startswith("|") and "---" not in line]
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]


def test_html_becomes_what_a_reader_sees():
    found = to_markdown(
        """<title>Tea &amp; cake</title><style>p {}</style><script>let a = "<p>";</script><!-- aside -->
        <h2>Menu</h2><form><p>Green   <b>tea</b>, <a href="b">more</a> 10<sup>3</sup></form>
        <ul><li>one<li>two</ul><pre>a\n  b</pre>R&D <img src=c.png alt="A chart"><img src=spacer.gif>""",
        URL,
    )
    assert found.title == "Tea & cake"
    assert found.text.split("\n\n") == [
        *("## Menu", f"Green tea, [more]({URL}b) 10^3^", "- one\n- two", "```\na\n  b\n```"),
        f"R&D ![A chart]({URL}c.png)",
    ]


PUMPS = "<tr><th>Pump<th>Mild<th>Cold<tr><td>Alpha<td>4.6<td><tr><td>Beta<td><td><p>2.4</p></table>"


@pytest.mark.parametrize(
    "html",
    [
        f"<table>{PUMPS}",
        f"<table border=0>{PUMPS.replace('<th>', '<td>')}",
        f"<table><tr><td><h1>Site</h1><table>{PUMPS}<td>Side</table>",
        f"<table><tbody><tr><td><table><tr><td><table>{PUMPS}</table></table>",
    ],
)
def test_an_empty_cell_moves_no_figure(html):
    assert rows(html) == [["Pump", "Mild", "Cold"], ["Alpha", "4.6", ""], ["Beta", "", "2.4"]]


@pytest.mark.parametrize("head", ["th", "td"])
@pytest.mark.parametrize("table", ["<table>", "<table border=0>", "<table border='0' cellpadding=2>"])
def test_a_cell_that_spans_moves_no_figure(table, head):
    html = f"{table}<tr><{head}>A<{head} colspan=2>B<tr><td rowspan=2>1<td>2<td><img alt=yes src=data:,><tr><td><td>3"
    assert rows(html) == [["A", "B", ""], ["1", "2", "yes"], ["", "", "3"]]


def test_a_table_of_links_stays_a_table():
    html = "<table><tr><td><a href=1>a</a><td><td><a href=2>b</a><tr><td><td><a href=3>c</a><td></table>"
    assert rows(html) == [[f"[a]({URL}1)", "", f"[b]({URL}2)"], ["", f"[c]({URL}3)", ""]]


@pytest.mark.parametrize(
    ("charset", "body"),
    [
        ("iso-8859-1", "café".encode("latin-1")),
        (None, '<meta charset="windows-1252">café'.encode("cp1252")),
        (None, "café".encode("utf-16")),
        ("iso-8859-1", "café".encode("utf-8-sig")),
        (None, "<p>café</p>".encode("latin-1")),
        (None, '<meta charset="utf-16">café'.encode()),
        ("macintosh", "café".encode("mac-roman")),
        ("zlib", "café".encode()),
        ("no-such", "café".encode()),
    ],
)
def test_the_encoding_is_found(charset, body):
    content_type = f"text/html; charset={charset}" if charset else "text/html"
    assert to_markdown(pages._plain_text(URL, content_type, body)).text == "café"


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"])
def test_any_line_end_ends_a_line(line_end):
    assert read("text/plain", b"a" + line_end + b"b").text == "a\nb"


def test_a_feed_served_as_html_stays_xml():
    assert read("text/html", b"<rss><title>a</title></rss>").text == "<rss><title>a</title></rss>"


@pytest.mark.parametrize("kind", ["x-sh", "x-yaml", "x-ndjson", "vnd.ms-excel"])
def test_text_that_servers_call_an_application_is_read(kind):
    assert read(f"application/{kind}", b"a: 1").text == "a: 1"


@pytest.mark.parametrize("media_type", ["image/png", "text/plain"])
def test_binary_data_is_refused(media_type):
    with pytest.raises(ZooError, match="not text"):
        read(media_type, b"\x89PNG\x00")


@given(st.lists(st.sampled_from([*"<>&#;![]-'\"=/? \x1b", "a", "href", "<table>", "script", "9" * 5000, "http://["])))
def test_any_markup_gives_harmless_text(pieces):
    assert "\x1b" not in to_markdown("".join(pieces), URL).text


def test_text_survives_long_scripts_and_inline_images():
    html = f'<script>{"a<b;" * 50_000}</script>one <img src="data:image/png;base64,{"A" * 200_000}">two'
    assert to_markdown(html).text == "one two"


def test_an_excerpt_stays_small_and_passes_over_inline_images():
    bomb = "<blockquote>" * 60 + "<pre>" + "a\n" * 1_000_000
    assert len(to_excerpt(bomb, URL)) < 10_000_000 and len(to_plain(bomb)) < 200_000
    assert to_excerpt("<blockquote>" * 400 + "<p>a" * 100_000, URL).endswith("may be missing]")
    assert to_excerpt(f'<img src="data:image/png;base64,{"A" * 200_000}">two', URL) == "two"


@pytest.mark.slow
def test_a_page_that_exhausts_its_reader_fails_alone(monkeypatch):
    monkeypatch.setattr(pages, "MEMORY_MB", 128)
    with pytest.raises(ZooError, match=r"cannot be read: .*memory"):
        read("text/html", b"<blockquote>" * 400 + b"<p>a" * 100_000)


def test_what_is_nested_too_deeply_is_not_lost_in_silence():
    assert to_markdown("<div>" * 5000 + "x").text.endswith("may be missing]")


@pytest.mark.parametrize("enforced", [True, False])
def test_html_is_read_by_another_process(enforced):
    found = read("text/plain", b"<html><title>T</title><a href=b>caf\xc3\xa9</a>", enforced=enforced)
    assert found == pages.Page(URL, "T", f"[café]({URL}b)")


@pytest.mark.parametrize(
    ("html", "content", "menus"),
    [
        ("a<nav>b<nav>c</nav></nav>d<aside>e</aside><footer>f</footer><p role=navigation>g", "a d", "b c e f g"),
        ("<article>a<aside>b</aside><nav>c</nav><footer>d</footer></article>", "a b d", "c"),
        ("<nav>a<main>b</main>", "a b", ""),
        ("<html role=navigation><body role=navigation>a", "a", ""),
        ("<html><body><nav>a</nav><p>b</p></body></html><p>c</p><footer>d</footer>", "b c", "a d"),
        ("<html><table><tr><td>a</table></html>b", "a b", ""),
        ("<nav>a</nav>b\x0c", "b", "a"),
        ("<blockquote>a<footer>b</footer></blockquote><ul><li>c<footer>d</footer></ul>", "> a > > b - c d", ""),
        ("<p>a</p><aside>b</aside><p>c</p><footer>d</footer>", "a b c", "d"),
        ("a<template><nav>b</nav></template>", "a", ""),
        ("<base href=https://example.org/b/><nav><a href=c>a</a></nav>d", "d", "[a](https://example.org/b/c)"),
    ],
)
def test_menus_are_set_apart_and_no_word_is_lost(html, content, menus):
    assert [" ".join(to_markdown(part, URL).text.split()) for part in split_menus(html)] == [content, menus]


def test_a_spare_reader_serves_one_page_and_ends_with_its_owner(monkeypatch):
    monkeypatch.setattr(
        pages, "_READER", replace(pages._READER, command=["sh", "-c", "echo; ls /tmp; touch /tmp/used; tail -n 1"])
    )
    reader, owned = pages.PageReader(Programs()), []

    async def read_one(text):
        page = await reader.read(URL, "text/html", text, lambda work: owned.append(asyncio.create_task(work)))
        while not (reader._spare and reader._spare.process):
            await asyncio.sleep(0.01)
        return page.text.split(), reader._spare.process

    async def read_two():
        (one, first), (two, second) = await read_one(b"one"), await read_one(b"two")
        assert (one, two, first.returncode, second.returncode) == (["work", "one"], ["work", "two"], 0, None)
        owned[-1].cancel()
        await asyncio.wait(owned)
        assert second.returncode is not None and reader._spare is None

    asyncio.run(read_two())


def test_a_page_that_stands_in_for_another_names_it():
    found = read("text/html", b"<meta http-equiv=Refresh content=\"0; URL='../b?c=1&amp;d'\">")
    assert found.text == "[This page forwards to <https://example.org/b?c=1&d>; read that.]"
    assert leads_of("<frameset><frame src=b>", URL) == [f"[This page has a frame with <{URL}b>; read that.]"]
    for content in ("30", "30; url=", "0;url=javascript:go()", "0;url=http://["):
        assert not leads_of(f"<meta http-equiv=refresh content='{content}'>", URL)


def test_a_download_with_no_name_is_read_by_what_it_holds():
    word = package({"[Content_Types].xml": "", "word/document.xml": f"<a>{paragraph('Tea')}</a>"})
    assert read("application/octet-stream", word).text == "Tea\n"
    assert read("application/octet-stream", b"\r\n" + pdf("Tea")).text == "# ── Page 1 ──\nTea\n\n"


def test_a_damaged_document_is_named():
    with pytest.raises(ZooError, match=r"a\.pdf cannot be read: the document\.pdf is damaged"):
        read("application/octet-stream", b"%PDF-1.4 and no more", f"{URL}a.pdf")


def test_a_reader_that_hangs_or_floods_is_ended(monkeypatch):
    monkeypatch.setattr(pages, "_READER", replace(pages._READER, command=["yes"]))
    assert read("text/html", b"a").text.endswith("bytes of text]")
    monkeypatch.setattr(
        pages, "_READER", replace(pages._READER, command=[sys.executable, "-c", "import signal; signal.pause()"])
    )
    monkeypatch.setattr(pages, "READ_SECONDS", 0.3)
    with pytest.raises(ZooError, match="so tangled"):
        read("text/html", b"a" * 1_000_000)
