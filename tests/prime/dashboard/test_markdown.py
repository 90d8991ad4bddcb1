import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prime.dashboard.markdown import PLAIN_TAGS, to_tree
from tests.support.prose import elements, text_of


@pytest.mark.parametrize(
    ("markdown", "tree"),
    [
        ("**a**\r\nb", [["p", {}, ["strong", {}, "a"], ["br", {}], "b"]]),
        ("a<!-- b -->\n\n<!--\n\nc\n-->\n`<!-- d -->`", [["p", {}, "a"], ["p", {}, ["code", {}, "<!-- d -->"]]]),
        ("x = [[1, 2]] %% 3 %% <b> ^2", [["p", {}, "x = [[1, 2]] %% 3 %% <b> ^2"]]),
        ("3. [x] done", [["ol", {"start": 3}, ["li", {}, "☑ ", "done"]]]),
        ("```Mermaid\ngraph\n```", [["pre", {"class": "mermaid"}, "graph\n"]]),
        ("![a](b.png)", [["p", {}, ["span", {}, "[image: a]"]]]),
    ],
)
def test_a_reply_becomes_its_tree(markdown, tree):
    assert to_tree(markdown) == tree


PIECES = ["[", "]", "[[", "]]", "(", ")", "!", "<", ">", "|", "*", "\n", "> ", "1. ", "javascript:a", "http://a", "img"]


@given(st.lists(st.sampled_from([*PIECES, "[a](", "![a](", "<script>", "//a", "data:a", "<!--", "-->"])).map("".join))
def test_any_text_gives_only_harmless_elements(text):
    for tag, attributes, *_ in elements(to_tree(text)):
        assert tag in {*PLAIN_TAGS, "a", "span", "hr", "br", "pre"}
        assert attributes.get("href", "http://").startswith("http://")


@pytest.mark.parametrize(
    "text",
    ["*" * 3000 + "a" + "*" * 3000, "[a] " * 2000 + "\n\n[a]: http://" + "a" * 9000, "<!--a\n" * 3000],
    ids=["depth", "references", "comments"],
)
def test_an_absurd_text_is_still_shown_and_stays_small(text):
    tree = to_tree(text)
    assert "a" in text_of(tree) and len(json.dumps(tree)) < 3 << 20
