import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from souls.roster.readable import as_quote, readable

VIEWER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"\\`*_[]()<>|~#!&;\n\n\r\t a:-=",
    *(
        "```",
        "~~~",
        "\n```\n",
        "\n- ",
        "\n1. ",
        "\n> ",
        "\n    ",
        "\n  ",
        "\n|-|-|\n",
        "[[x]]",
        "![[x]]",
        "<img src=x>",
    ),
    *("![a](http://x/a)", "[a](http://x/a)", "[a](javascript:x)", "<http://x>", "&#33;", "&#10;", "&lt;", "[a]: //x\n"),
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from([str, as_quote]))
def test_nothing_can_load_or_run(text, placed):
    blocks = VIEWER.parse(placed(readable(text, 1000)) + "\n\nafter")
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    assert not {token.type for token in tokens} & {"image", "html_inline", "html_block"}
    assert all(token.attrs["href"].startswith("http://") for token in tokens if token.type == "link_open")
    assert not any(block.info.strip() for block in blocks if block.type == "fence")
    assert not any(re.search(r"(?<!\\)\[\[", block.content) for block in blocks if block.type == "inline")
    assert blocks[-2].content == "after" and blocks[-2].level == 1


def test_an_ordinary_answer_stays_as_it_was():
    answer = (
        "## Tea\n\nIt is a **leaf**, *dried*; see [the source](https://example.org/a_b?c=1) and `steep(2)`.\n\n"
        "1. Boil water.\n2. Wait 3-4 minutes.\n\n- green\n- black\n\n  - Assam\n\n> Quoted.\n\n"
        "| Kind | Heat |\n| --- | --- |\n| green | 80 |\n\n```\nif a < b:\n\n    pass\n```"
    )
    assert readable(answer, 1000) == answer


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Title", "## Title"),
        ("![chart](https://example.org/a.png)", "[chart](https://example.org/a.png)"),
        ("[![logo](https://example.org/a.png)](https://example.org)", "[logo](https://example.org)"),
        ("[mine](../diary.md)", "mine"),
        ("<script>x</script>", "&lt;script>x&lt;/script>"),
        ("```dataviewjs\nrun()\n```", "```\nrun()\n```"),
        ("1984\\. A year", "1984\\. A year"),
        ("word " * 300, "word " * 199 + "word\n\n…"),
    ],
)
def test_what_is_changed(text, expected):
    assert readable(text, 1000) == expected
