"""A model's words on their way to a reader, and a soul's requests on their way to the model."""

import math
import re

from markdown_it import MarkdownIt
from pydantic import ValidationError

from bridges.gateway import pieces
from bridges.inbox import markers
from bridges.model import thinking
from bridges.model.apis import DIALECTS
from bridges.model.display import Display
from bridges.model.request import Completion
from identities.secrets import Mask
from prime.cli.markdown import render
from souls.hermes.platforms.markdown_v2 import markdown_v2
from souls.perform import MAX_REPLY_CHARS
from souls.roster.readable import readable
from tests.fuzz.harness import plain_json, run, target, text
from tests.fuzz.targets.writings import MARKDOWN_WORDS, MESSAGES, PAGE
from tests.support.chat_platforms.telegram import MAX_TEXT, parse_markdown_v2

_COMMONMARK = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@target(text, PAGE, words=[*MARKDOWN_WORDS, "😀", "\r"], raises=(), size=MAX_REPLY_CHARS)
def chat_pieces(reply):
    found = pieces.split(reply, 80)
    assert all(0 < pieces.length(piece) <= 80 for piece in found)
    letters = iter("".join(found))
    assert all(letter in letters for letter in reply if letter.isalnum()), "something is lost"
    return found


@target(text, PAGE, words=[*MARKDOWN_WORDS, "__", "**", "1. "], raises=(), size=MAX_TEXT)
def telegram_markdown(reply):
    return parse_markdown_v2(markdown_v2(reply))[0]


@target(text, PAGE, words=[*MARKDOWN_WORDS, "&#27;", "\x1b[2J", "1. "], raises=(), size=MAX_REPLY_CHARS)
def terminal_markdown(reply):
    lines = render(reply, 40)
    assert not re.search(r"\x1b(?!\[[\d;]*m)|[\0-\x08\x0b-\x1a]", "".join(lines)), "it can steer the terminal"
    return lines


@target(text, PAGE, words=[*MARKDOWN_WORDS, "<img src=a>", "!", "&lt;", "1. "], raises=(), size=20_000)
def readable_markdown(untrusted):
    written = readable(untrusted, 20_000)
    tokens = [each for token in _COMMONMARK.parse(written) for each in (token, *(token.children or ()))]
    assert not {token.type for token in tokens} & {"image", "html_inline", "html_block"}
    assert all(token.attrs["href"].startswith(("http://", "https://")) for token in tokens if token.type == "link_open")
    return written


@target(
    text,
    'Done. MEDIA:wiki/a.png\n**MEDIA: "wiki/b c.pdf"**\n```\nMEDIA:wiki/c\n```\n[SILENT]',
    words=["MEDIA:", "MEDIA:a/", "`", "*", '"', "\n", "```"],
    raises=(),
    size=MAX_REPLY_CHARS,
)
def reply_markers(reply):
    assert markers.replace_media(reply, lambda path: None) == reply
    return [markers.replace_media(reply, str.upper), markers.is_silent(reply)]


@target(
    text,
    "<thi|nk>Hm.</th|ink>|\nHi| there.",
    "Hm.|</think>|Hi.",
    words=["|", "<think>", "</think>", ">|", " |", "`", "\n"],
    raises=(),
    size=256 << 10,
)
def streamed_reply(stream):
    async def show():
        (display := Display(shown.append, Mask())).begin(math.inf)
        for piece in filter(None, stream.split("|")):
            display.add(piece)
        display.finish()

    shown = []
    run(show())
    assert "".join(shown).strip().endswith(thinking.split(stream.replace("|", ""))[1].strip())
    return shown


@target(
    plain_json,
    {"messages": MESSAGES[:1], "temperature": 0.5},
    {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}], "max_tokens": 1},
    words="system assistant tool tools tool_calls image_url url input data:image/png;base64,AA==",
)
def model_request(request):
    try:
        plain = Completion.model_validate(request).model_dump(exclude_none=True, exclude={"show"})
    except ValidationError:
        return None
    return "messages" in plain and [dialect.from_chat(plain) for dialect in DIALECTS.values()]
