"""Pages and links, as the manuals of Obsidian and Foam describe them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoolib.wiki.page import Page
from zoolib.wiki.readers import for_readers
from zoolib.wiki.resolver import Resolver

FILES = """top.md|notes/top.md|notes/here.md|notes/Big_Idea.md|projects/alpha/plan.md|projects/README.md|C# notes.md
|C.md|files/Figure 1.png|Cafe\u0301.md|v1.2.md|a b.md|a-b.md|.trash/gone.md|.obsidian/app.json""".replace("\n", "")
RESOLVER = Resolver(FILES.split("|"), lambda: {"top.md": ["Summit"]}, "wiki")


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("```sh\n# stop first\n```\n", ""),
        ("---\n# a remark\ntitle: 'One: two'\n---\n# Other", "One: two"),
        ("\ufeff---\r\ntitle: 1984\r\n---\r\n", "1984"),
        ("---\ntitle: {{title}\n---\n# Template", "Template"),
        ("%%\n\n# Hidden\n\n%%\n> # Quoted\n\nUnder *lined*\n===", "Under lined"),
        ("# A\\_b &lt; [[c|see]] `d` <!-- e --> ^id", "A_b < see d"),
    ],
)
def test_a_title_is_the_property_or_the_first_heading(text, title):
    assert Page(text).title == title


@pytest.mark.parametrize("front", ["aliases:\n  - AI\n  - 42", "aliases: [AI, 42, null]", "alias: AI, 42"])
def test_aliases_are_read_in_both_spellings(front):
    assert Page(f"---\n{front}\n---\n").aliases == ["AI", "42"]


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("[[a|label]] ![[b.png|300]] [[a]] [c](c%20d.md) ![](<e f.png>)", ["a", "b.png", "c d.md", "e f.png"]),
        ("| x |\n|---|\n| [[a\\|label]] |", ["a"]),
        ("````markdown\n```query\n[[no]]\n```\n````\n[[a]]", ["a"]),
        ("- item\n  ~~~\n  [[no]]\n  ~~~\n\ntext\n\n    [[no]]\n\n``a ` [[no]]`` \\[[no]]", []),
        ("a %%[[no]]%% <!-- [[no]] -->\n%%\n\n[[no]]\n\n%% [[a]]\n\n<!--\n\n[[no]]\n-->", ["a"]),
        ("`%%` [[a]] `%%` and 5 %% 2 [[b]]", ["a", "b"]),
        ('---\nup: "[[a]]"\nsee:\n  - "[[b|c]]"\ngrid: [[1, 2]]\n---\n', ["a", "b"]),
        ("[[1]](https://a.example) [b](mailto:b@a.example) [^1]\n\n[^1]: Ibid.\n\n[^2]: [[a]]", ["a"]),
        ("> [!note] See\n> [[a]]\n\n<div>\n[[b]]\n</div>", ["a", "b"]),
    ],
)
def test_links_are_found_outside_code_and_comments(text, targets):
    assert [link.target for link in Page(text).links] == targets


@pytest.mark.parametrize(
    ("written", "place"),
    [
        ("[[top]]", ("top.md", "")),
        ("[[./top]]", ("notes/top.md", "")),
        ("[a](top.md)", ("notes/top.md", "")),
        ("[a](../top.md#some-part)", ("top.md", "some-part")),
        ("[[wiki/top.md]]", ("top.md", "")),
        ("[[alpha/plan#One#Two]]", ("projects/alpha/plan.md", "Two")),
        ("[[PLAN#^b1]]", ("projects/alpha/plan.md", "^b1")),
        ("[[/alpha/plan]]", None),
        ("[[pha/plan]]", None),
        ("[[#Part]]", ("notes/here.md", "Part")),
        ("[[projects]]", ("projects/README.md", "")),
        ("[[big idea]]", ("notes/Big_Idea.md", "")),
        ("[[a-b]]", ("a-b.md", "")),
        ("[[C# notes]]", ("C# notes.md", "")),
        ("[a](C%23%20notes.md#Types)", ("C# notes.md", "Types")),
        ("[[C#Types]]", ("C.md", "Types")),
        ("![[Figure 1.png#outline|100]]", ("files/Figure 1.png", "outline")),
        ("[[Figure 1]]", None),
        ("[[caf\u00e9]]", ("Cafe\u0301.md", "")),
        ("[[v1.2]]", ("v1.2.md", "")),
        ("[[summit]]", ("top.md", "")),
        ("[[saving]]\n\n[saving]: ../C.md 'C'", ("C.md", "")),
        ("[[plan]]\n\n[plan]: moved.md", ("projects/alpha/plan.md", "")),
        ("[[gone]]", None),
    ],
)
def test_a_link_finds_its_place(written, place):
    (link,) = Page(written).links
    assert RESOLVER.resolve(link, "notes/here.md") == place


@pytest.mark.parametrize(
    ("note", "post"),
    [
        ("See **[[a|the plan]]**, [[b#Part]] and [[C# notes#^x]]. ^id", "See **the plan**, b > Part and C# notes."),
        ("`[[a]]` \\[[a]] [[a]]\n```\n[[a]] %% b %%\n```", "`[[a]]` \\[[a]] a\n```\n[[a]] %% b %%\n```"),
        ("One %%secret%% two.\n\n%%\nsecret\n\n%%\n\n![[a.png]]\n\nThree <!-- b -->", "One two.\n\nThree"),
        ("> 1. [[a]] %%b\n>    c%%\n\n| [[d\\|e]] | [[f]] |\n|-|-|", "> 1. a\n\n| e | f |\n|-|-|"),
        ('[[a]] [b]\n\n[//begin]: # "x"\n[a]: a.md "A"\n[b]: https://b.example', "a [b]\n\n[b]: https://b.example"),
        ("One %%secret\n\nsecret%% two <!-- secret\n\n# secret --> [[three]]", "One two three"),
        ("One %%secret\n%%\n\nTwo\n\n%%\nsecret\n%%", "One\n\nTwo"),
        ("> %%\n> secret\n\n```\nsecret %%\n\nTwo %%secret%%", ">\n\nTwo"),
        ("One `%%` two %% secret\n\nsecret", "One `%%` two"),
        ("# Tea\n\n> [!tip]- Hot\n\n```sh\n# boil\n```", "Tea\n\n> Hot\n\n```sh\n# boil\n```"),
        ("One\n\n<!-- secret\n\nsecret", "One"),
        ("| a |\n|-|\n| b | %%secret%%\n| c %%secret|secret%% |", "| a |\n|-|\n| b |\n| c |"),
        (
            "See [the *plan*](My%20plan.md 'x') ![me](me.png) at [a](https://a.example).",
            "See the *plan* at [a](https://a.example).",
        ),
        ("One ![%%secret%%](https://a.example/a.png)", "One"),
    ],
)
def test_a_note_is_rewritten_for_those_who_lack_the_wiki(note, post):
    assert for_readers(note) == post


def test_no_comment_is_left_in_a_note_that_is_too_large_to_read(monkeypatch):
    assert for_readers("a" * 70_000 + " %%secret%%") == "a" * 70_000
    assert for_readers("a %%secret\n\nsecret%%\n\n" * 60).split() == ["a"] * 50
    monkeypatch.setattr("zoolib.wiki.syntax.MOST_TOKENS", 7)
    assert for_readers("a\n\nb\n\nc %%secret%%") == "a\n\nb"


@given(
    st.lists(st.sampled_from(["a ", "\n", "\n\n", "\n- ", "\n> ", "\n# ", "[[a]]", "|", "\n|-|\n", "*"])).map("".join),
    st.data(),
)
def test_no_comment_is_left_wherever_it_begins_and_ends(text, data):
    start = data.draw(st.sampled_from([len(text), *(at for at, letter in enumerate(text) if letter == "\n")]))
    opener, closer = data.draw(st.sampled_from([("%%", "%%"), ("<!--", "-->"), ("%%", "")]))
    assert "secret" not in for_readers(f"{text[:start]}{opener}secret{text}secret{closer}{text[start:]}")


PIECES = [*"[]!|`\\\n\t^#<%\0 a", "[[", "]]", "[[a]]", "%%", "<!--", "-->", "> ", "- ", "\n\n", "\n|-|\n", "](", "]: "]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_can_be_read(text):
    page = Page(text)
    assert len(page.title) <= 3 * len(text) and len(for_readers(text)) <= 3 * len(text)
    assert all(link.target for link in page.links)
