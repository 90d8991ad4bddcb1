import os

import pytest

from prime.dashboard.wiki import article as articles
from prime.dashboard.wiki import search as searching
from prime.dashboard.wiki.article import article
from prime.dashboard.wiki.files import Wiki
from prime.dashboard.wiki.search import search
from tests.support.prose import elements, text_of
from zoolib.errors import Denied

OTHERS = {"top.md": "---\naliases: [Summit]\n---\n", "work/alpha/plan.md": "", "C# notes.md": "", "a.png": ""}


@pytest.fixture
def wiki(tmp_path, monkeypatch):
    """Makes a wiki whose `here.md` has the given text. A part is 200 characters."""

    def make(text, others=OTHERS):
        for name, content in (others | {"here.md": text}).items():
            file = tmp_path / "wiki" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Wiki(tmp_path)

    monkeypatch.setattr(articles, "PART_CHARS", 200)
    return make


def every_part(wiki):
    return [article(wiki, "here.md", part + 1)["tree"] for part in range(article(wiki, "here.md")["parts"])]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("[[alpha/plan#Next steps|label]]", ["a", {"href": "#/wiki/work/alpha/plan.md?at=Next%20steps"}, "label"]),
        ("[[C# notes]]", ["a", {"href": "#/wiki/C%23%20notes.md"}, "C# notes"]),
        ("[a](C%23%20notes.md)", ["a", {"href": "#/wiki/C%23%20notes.md"}, "a"]),
        ("[[summit]]", ["a", {"href": "#/wiki/top.md"}, "summit"]),
        ("[[nowhere]]", ["span", {"class": "missing", "title": "There is no such page yet"}, "nowhere"]),
    ],
)
def test_links_find_their_page(wiki, written, shown):
    assert article(wiki(written), "here.md")["tree"] == [["p", {}, shown]]


@pytest.mark.parametrize(
    ("head", "line"),
    [("", "w{}x\n\n"), ("", "- w{}x\n"), ("- top\n", "  - w{}x\n"), ("", "> w{}x\n>\n"), ("|h|\n|-|\n", "|w{}x|\n")],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_parts_of_a_long_page_hold_each_line_once(wiki, head, line, encoding):
    text = head + "".join(map(line.format, range(100)))
    parts = every_part(wiki(text.replace("\n", "\r\n").encode(encoding)))
    whole = "".join(map(text_of, parts))
    assert len(parts) > 2 and [whole.count(f"w{number}x") for number in range(100)] == [1] * 100


def test_a_later_part_keeps_its_numbers_its_table_head_and_its_definitions(wiki):
    parts = every_part(wiki("[a]\n\n" + "1. item\n" * 40 + "\n|head|\n|-|\n" + "|cell|\n" * 60 + "\n[a]: top.md"))
    assert next(elements(parts[0], "a"))[1] == {"href": "#/wiki/top.md"}
    assert parts[1][0][:2] == ["ol", {"start": len(list(elements(parts[0], "li"))) + 1}]
    assert text_of(parts[-1]).startswith("headcell")


@pytest.mark.parametrize("place", [{"at": "uber-c"}, {"at": "Über C"}, {"at": "^b1"}, {"show": "ÜBER c#"}])
def test_a_page_opens_at_a_heading_a_block_or_a_word(wiki, place):
    filler = "words\n\n" * 80
    tree = article(wiki(f"{filler}## Über *C#* ^b1\n\n{filler}"), "here.md", **place)["tree"]
    assert [text_of([node]) for node in elements(tree) if node[1].get("class") == "target"] == ["Über C# "]


def test_a_page_that_is_too_long_to_parse_is_all_there_as_text(wiki, monkeypatch):
    monkeypatch.setattr(articles, "MAX_PARSED_CHARS", 500)
    assert "".join(map(text_of, every_part(wiki(b"- \xff\x00 a\n" * 100)))) == "- \ufffd\ufffd a\n" * 100


def test_search_finds_names_first_and_then_words(wiki, monkeypatch):
    others = {"Überblick.md": "", "log.md": "- a\\*b", ".trash/old.md": "über", "index.md": "<!-- über -->\nÜber all"}
    found = wiki("# Title\n\n- Ein Satz **U\u0308BER** [[top|Tee]].\n我们喝绿茶", others)

    def hits(query):
        return {hit["path"]: hit["excerpt"] for hit in search(found, query)["hits"]}

    assert hits("über") == {"Überblick.md": "", "here.md": "Ein Satz U\u0308BER Tee.", "index.md": "Über all"}
    assert next(iter(hits("uber"))) == "Überblick.md"
    assert list(hits("itl here atz")) == list(hits("绿茶")) == ["here.md"]
    assert list(hits('"ein satz"')) == list(hits("“ein satz”")) == ["here.md"]
    assert hits("a*b") == {"log.md": "a*b"} and not hits("title coffee")
    monkeypatch.setattr(searching, "MOST_SEARCHED_BYTES", 0)
    assert search(found, "über")["unread"] == 3


def test_links_on_the_disk_and_names_that_are_not_text_are_left_out(wiki, tmp_path):
    found = wiki("", {})
    (tmp_path / "secret.md").write_text("secret")
    (tmp_path / "wiki/link.md").symlink_to(tmp_path / "secret.md")
    (tmp_path / "wiki" / os.fsdecode(b"\xff.md")).touch()
    assert found.pages == ["here.md"]
    with pytest.raises(Denied):
        article(found, "link.md")
