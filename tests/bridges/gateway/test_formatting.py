import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.gateway.pieces import length, split
from souls.hermes.platforms.markdown_v2 import markdown_v2
from tests.support.chat_platforms.telegram import BadRequest, parse_markdown_v2

PARTS = [
    *"*_`~|>#-[]()!\\\n\n  a🐝",
    "**",
    "__",
    "~~",
    "```",
    "1. ",
    "- ",
    "> ",
    "|a|b|\n|-|-|\n",
    "(https://a.example)",
]
markdown = st.lists(st.sampled_from(PARTS), max_size=120).map("".join)


@pytest.mark.parametrize(
    ("source", "text", "entities"),
    [
        ("**Bees** and _wasps_.", "Bees and wasps.", [("bold", "Bees"), ("italic", "wasps")]),
        ("# A **big** day", "A big day", [("bold", "A big day")]),
        ("2 * 3 * 4 = 24 in __init__.py, <b>a_b_c</b>", "2 * 3 * 4 = 24 in __init__.py, <b>a_b_c</b>", []),
        ("[Hive](https://a.example/b_(c))", "Hive", [("https://a.example/b_(c)", "Hive")]),
        ("[page](wiki/a.md) [me](tg://user?id=1)", "page (wiki/a.md) me (tg://user?id=1)", []),
        ("[1]: https://a.example", "[1]: https://a.example", []),
        ("Run `a\\b`:\n```py\nx = '`\\'\n```", "Run a\\b:\n\nx = '`\\'\n", [("code", "a\\b"), ("pre", "x = '`\\'\n")]),
        ("3. a\n   - b\n4. c\nd", "3. a\n    • b\n4. c\n    d", []),
        ("|a|bb|\n|-|-|\n|**ccc**|d|", table := "a    bb\n---  --\nccc  d\n", [("pre", table)]),
        (sums := "2*3*4 = 24, and 2**10 + (a)**2", sums, []),
        (paths := r"C:\me\.ssh\_x \\server\.share https://a.example/_x_/~~a~~", paths, []),
        (
            "**https://a.example/a_b** \\* _i_",
            "https://a.example/a_b * i",
            [("bold", "https://a.example/a_b"), ("italic", "i")],
        ),
        (bars := "|a|b|\n|-|-|\n|`ls | wc`|count|\n", bars, [("pre", bars)]),
        ("*a*_b_", "ab", [("italic", "ab")]),
    ],
)
def test_telegram_shows_markdown_as_it_was_meant(source, text, entities):
    assert parse_markdown_v2(markdown_v2(source)) == (text, entities)


@given(markdown)
def test_telegram_takes_whatever_is_written(source):
    parse_markdown_v2(markdown_v2(source))


@pytest.mark.parametrize("source", ["a.", "*a", "`a", "[a](b", "a > b"])
def test_the_stand_in_refuses_what_telegram_does(source):
    with pytest.raises(BadRequest):
        parse_markdown_v2(source)


def test_a_long_text_is_cut_between_its_blocks():
    blocks = [f"**Part {number}.** " + "🐝 word " * 20 + "\nend" for number in range(30)]
    pieces = split("\n\n".join(blocks), 1000)
    assert len(pieces) == 6 and "\n\n".join(pieces) == "\n\n".join(blocks)


@pytest.mark.parametrize(
    ("opening", "line", "closing"), [("```py\n", "    x = {}", "\n```"), ("|a|b|\n|-|-|\n", "|{}|bees|", "")]
)
def test_each_piece_of_long_code_or_of_a_table_is_one(opening, line, closing):
    body = "\n".join(map(line.format, range(400)))
    pieces = split(opening + body + closing, 500)
    assert all(piece.startswith(opening) and piece.endswith(closing) and len(piece) <= 500 for piece in pieces)
    assert "\n".join(piece.removeprefix(opening).removesuffix(closing) for piece in pieces) == body


@given(markdown, st.integers(40, 100))
def test_each_piece_fits_and_no_character_is_lost(source, limit):
    pieces = split(source, limit)
    assert all(0 < length(piece) <= limit for piece in pieces)
    rest = iter("".join(pieces))
    assert all(character in rest for character in re.sub(r"\s", "", source))
