import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.host import html as page
from zoolib.errors import ZooError

URL = "https://example.org/a/"


def test_html_is_reduced_to_what_a_reader_sees():
    found = page.reduce_html(
        """<title>Tea &amp; cake</title><style>p {}</style><script>let a = "<p>";</script><!-- aside --><![if x]>
        <h2>Menu</h2><p>Green   <b>tea</b>, <a href="b">more</a> <a href="javascript:x()">here</a>
        <ul><li>one<li>two</ul><pre>a\n  b</pre>R&D""",
        URL,
    )
    assert found.title == "Tea & cake"
    assert found.text == f"## Menu\n\nGreen tea, more ({URL}b) here\n\n- one\n- two\n\na\n  b\n\nR&D"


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
    assert page.read(URL, f"text/html; charset={charset}" if charset else "text/html", body).text == "café"


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"])
@pytest.mark.parametrize("start", [b"", b"<html><pre>"])
def test_any_line_end_ends_a_line(start, line_end):
    assert page.read(URL, "text/plain", start + b"a" + line_end + b"b").text == "a\nb"


def test_a_feed_served_as_html_stays_xml():
    assert page.read(URL, "text/html", b"<rss><title>a</title></rss>").text == "<rss><title>a</title></rss>"


@pytest.mark.parametrize("media_type", ["image/png", "text/plain"])
def test_binary_data_is_refused(media_type):
    with pytest.raises(ZooError, match="not text"):
        page.read(URL, media_type, b"\x89PNG\x00")


@given(st.lists(st.sampled_from([*"<>&#;![]-'\"=/? \x1b", "a", "href", "pre", "script", "x", "9" * 5000, "http://["])))
def test_any_markup_gives_harmless_text(pieces):
    assert "\x1b" not in page.reduce_html("".join(pieces), URL).text


def test_a_huge_character_number_is_no_fault():
    assert page.reduce_html("a&#" + "9" * 5000 + ";").text.startswith("a")


def test_text_survives_long_scripts_and_inline_images():
    html = f'<script>{"a<b;" * 50_000}</script>one <img src="data:image/png;base64,{"A" * 200_000}">two'
    assert page.reduce_html(html).text == "one two"
