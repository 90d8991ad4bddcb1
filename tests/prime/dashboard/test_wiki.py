import json
import os
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prime.dashboard.wiki import SHOWN_BYTES, Wiki
from zoolib.errors import Denied


@pytest.fixture
def tree(tmp_path):
    def render(text, path="notes/here.md"):
        for name, content in {"top.md": "", "notes/Big_Idea.md": "", "notes/top.md": "", path: text}.items():
            file = tmp_path / "wiki" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Wiki(SimpleNamespace(shared_rw=tmp_path)).page(path)["tree"]

    return render


def elements(nodes):
    for node in nodes:
        if not isinstance(node, str):
            yield node
            yield from elements(node[2:])


@pytest.mark.parametrize(
    ("written", "page"),
    [
        ("[[big idea]]", "notes/Big_Idea.md"),
        ("[[notes/big-idea#part|label]]", "notes/Big_Idea.md"),
        ("[[top]]", "notes/top.md"),
        ("[[wiki/top.md]]", "top.md"),
        ("[up](../top.md)", "top.md"),
        ("[[nowhere]]", None),
        ("`[[top]]`", None),
    ],
)
def test_links_find_their_page(tree, written, page):
    assert [node[1]["href"] for node in elements(tree(written)) if node[0] == "a"] == [f"#/wiki/{page}"] * bool(page)


PIECES = ["[", "]", "[[", "]]", "(", ")", "!", "<", ">", "|", "*", "\n", "> ", "1. ", "javascript:a", "http://a", "img"]


@given(st.lists(st.sampled_from([*PIECES, "[a](", "![a](", "<script>", "//a", "data:a", "top"])).map("".join))
def test_any_text_gives_only_harmless_elements(tree, text):
    for tag, attributes, *_ in elements(tree(text)):
        assert tag in "p a span em strong ol ul li blockquote hr br pre table thead tbody tr th td".split()
        assert attributes.get("href", "#/wiki/").startswith(("#/wiki/", "http://"))


@pytest.mark.parametrize("text", ["*" * 3000 + "a" + "*" * 3000, ">" * 5000, b"\xff\x00 a"])
def test_an_absurd_page_is_still_shown(tree, text):
    assert len(json.dumps(tree(text))) > 10


@pytest.mark.parametrize(("encoding", "gap"), [("utf-8", "\n\n"), ("utf-8", "\r\r"), ("utf-16", "\r\n\r\n")])
def test_of_a_long_page_the_end_is_shown(tree, encoding, gap):
    page = gap.join(["first", *["é" * 999] * (SHOWN_BYTES // 1000), "last"])
    shown = json.dumps(tree(page.encode(encoding)), ensure_ascii=False)
    assert "last" in shown and "first" not in shown and "\ufffd" not in shown


def test_links_on_the_disk_and_names_that_are_not_text_are_left_out(tree, tmp_path):
    tree("")
    (tmp_path / "secret.md").write_text("secret")
    (tmp_path / "wiki/link.md").symlink_to(tmp_path / "secret.md")
    (tmp_path / "wiki" / os.fsdecode(b"\xff.md")).touch()
    wiki = Wiki(SimpleNamespace(shared_rw=tmp_path))
    assert wiki.pages == ["notes/Big_Idea.md", "notes/here.md", "notes/top.md", "top.md"]
    with pytest.raises(Denied):
        wiki.page("link.md")
