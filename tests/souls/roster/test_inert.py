import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bridges.nostr.publish_mark import marked_body
from souls.roster import markdown
from souls.roster.cartographer.mermaid import Edge, flowchart
from zoolib.text import one_line

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>|~#!&;%\"'\n\r\x1b a:-", "```", "[[", "<img src=x>", "&lt;", "![a](b)", "\n# ", "-->", "end"]
hostile = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


def kinds(text):
    return {token.type for block in RENDERER.parse(text) for token in (block, *(block.children or ()))}


@given(hostile)
def test_inert_text_renders_as_itself(text):
    (line,) = RENDERER.parseInline(markdown.inert(text))
    assert {token.type for token in line.children} <= {"text"}
    assert "".join(token.content for token in line.children) == one_line(text, 300)


@given(st.lists(st.sampled_from([*PIECES, *["`zoo caps`", "`zoo "] * 8])).map("".join))
def test_only_a_plain_command_of_ours_stays_code(text):
    (line,) = RENDERER.parseInline(markdown.inert(text))
    assert all(re.fullmatch(r"zoo [\w ./-]+", token.content) for token in line.children if token.type != "text")


@given(hostile)
def test_a_quote_holds_no_live_markup_and_ends_where_it_should(text):
    quote = markdown.quoted(text)
    assert not kinds(quote) & {"link_open", "image", "html_inline", "html_block", "fence"}
    assert RENDERER.render(f"{quote}\n\nafter").endswith("<p>after</p>\n")


@given(hostile)
def test_a_cell_stays_in_its_column(text):
    assert RENDERER.render(markdown.table(["A", "B"], [[text, "last"]])).endswith(
        "<td>last</td>\n</tr>\n</tbody>\n</table>\n"
    )


@given(hostile, hostile, st.sampled_from(["https://example.org/", "javascript:", ""]))
def test_a_link_is_one_link_to_the_web_or_to_a_file(text, target, start):
    (line,) = RENDERER.parseInline(markdown.link(text, start + target))
    (link,) = (token for token in line.children if token.type not in ("text", "link_close"))
    assert re.fullmatch(r"https://example\.org/.*|[^:]*", link.attrs["href"])


@given(hostile)
def test_a_mermaid_label_stays_a_label(text):
    (fence,) = RENDERER.parse(flowchart([Edge(text, text, text, True)]))
    label = r'"(?:[\w ./,-]|#\d+;)+"'
    assert re.fullmatch(rf"flowchart LR\n  n0\(\[{label}\]\)\n  n1\[{label}\]\n  n0 -->\|{label}\| n1\n", fence.content)


@pytest.mark.parametrize(
    ("page", "body"),
    [
        ("---\ntitle: A\npublish: true\n---\nHello", "Hello"),
        ("\n--- \nPublish : 'True'  # soon\n...\nHello", "Hello"),
        ("---\npublish:\u00a0“true”\n---\nHello", "Hello"),
        ("publish: true\n\nHello", "Hello"),
        ("---\npublish: false\n---\npublish: true", None),
        ("---\nother:\n  publish: true\n---\nHello", None),
        ("---\n# publish: true\n---\nHello", None),
        ("# Log\n\npublish: true\n", None),
    ],
)
def test_only_a_mark_at_the_top_offers_a_page(page, body):
    assert marked_body(page) == body
