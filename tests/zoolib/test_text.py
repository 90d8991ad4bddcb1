import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoolib.errors import ZooError
from zoolib.text import cut, decode, not_yet_shown, one_line, parse_json, visible


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, line_end):
    assert decode(f"é{line_end}b".encode(encoding)) == "é\nb"


def test_files_that_were_joined_lose_each_mark():
    assert decode("A=1\n".encode("utf-8-sig") + "B=2".encode("utf-8-sig")) == "A=1\nB=2"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_the_line_of_a_wrong_byte_is_named(line_end):
    with pytest.raises(ZooError, match="line 3 "):
        decode(line_end.join([b"a", b"", b"\xe9"]))


@pytest.mark.parametrize("data", ["café".encode("cp1252"), "café".encode("utf-16-le"), b"\xff\0"])
def test_an_encoding_is_never_guessed(data):
    with pytest.raises(ZooError, match="UTF-8"):
        decode(data)


@pytest.mark.parametrize(
    "text", ["NaN", "1e999", str(2**64), '"\\ud800"', "[" * 40 + "]" * 40, "[" * 10**5, "9" * 5000]
)
def test_json_that_another_layer_would_choke_on_is_refused(text):
    with pytest.raises(ZooError):
        parse_json(text)


@given(st.text(st.characters(codec=None, exclude_categories=())))
def test_shown_text_has_no_controls(text):
    assert not set(visible(text)) & set("\x1b\r\x07\x9b\u202e")
    assert "\n" not in one_line(text)
    visible(text).encode()


def test_nothing_is_hidden_behind_spaces_or_in_tags():
    assert one_line("ls" + " " * 2000 + "; rm -r wiki") == "ls…" and one_line("ls" + " " * 2000) == "ls"
    assert one_line("ls", sys.maxsize) == "ls"
    assert visible("ls\U000e0072\U000e006d") == r"ls\U000e0072\U000e006d"


@pytest.mark.parametrize(
    ("streamed", "rest"), [("", "A\nB\nNote"), ("Looking.A\nB\n", "Note"), ("A\nB\nNote", ""), ("C", "A\nB\nNote")]
)
def test_what_streamed_is_not_shown_again(streamed, rest):
    assert not_yet_shown("A\nB\nNote", streamed) == rest


def test_a_reply_that_streamed_whole_is_not_shown_again_for_being_stored_cut():
    assert not_yet_shown(cut("A\nB\nC", 3), "A\nB\nC") == ""
