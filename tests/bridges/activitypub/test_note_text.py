import pytest

from bridges.activitypub.listener.activities import _text_of


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (
            '<p><a href="x">@<span>sage</span></a> Is 1 &lt; 2?<br />Say.</p><p>Tea &amp; cake',
            "@sage Is 1 < 2?\nSay.\n\nTea & cake",
        ),
        ("a < b and c > d", "a < b and c > d"),
        ("&lt;b&gt;", "<b>"),
        ("a\x1b", "a\\x1b"),
    ],
)
def test_a_note_is_read_as_its_words(content, text):
    assert _text_of({"content": content}) == text


def test_a_huge_character_number_is_no_fault():
    assert _text_of({"content": "a&#" + "9" * 5000 + ";&#xD800;"}).encode().startswith(b"a")
