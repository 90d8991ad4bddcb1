"""Replies as models really give them, read without a server."""

import asyncio
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.model import thinking
from bridges.model.apis import DIALECTS
from bridges.model.display import Display
from bridges.model.faults import Cause, refusal
from bridges.model.window import stated_in, truncated_to
from identities.secrets import Mask

ANSWERS = {
    "<think>Hm.</think>Seven.": "Seven.",
    "\n<thinking>\nHm, </think> is a tag.\n</thinking>\n\nSeven.": "Seven.",
    "Hm.\n</think>\n\nSeven.": "Seven.",
    "Hm.</think>Seven.": "Seven.",
    "</think>Seven.": "Seven.",
    "<think>Hm.</think>\n<think>And yet.</think>\nSeven.": "Seven.",
    "<think>Never done": "",
    "<think></think>Close with `</think>`.": "Close with `</think>`.",
    "<b>Bold</b>": None,
    "Open with `<think>` and close with `</think>`.": None,
    "Write <think>this.</think> first.": None,
    "The tag </think> ends it.": None,
    "Like so:\n```\n</think>\n```": None,
}


@pytest.mark.parametrize("text", ANSWERS)
@given(step=st.integers(1, 40))
def test_reasoning_is_neither_kept_nor_shown_and_a_quoted_tag_is_both(text, step):
    async def shown():
        display = Display((pieces := []).append, Mask())
        display.begin(math.inf)
        for start in range(0, len(text), step):
            display.add(text[start : start + step])
        display.finish()
        return "".join(pieces)

    answer = text if ANSWERS[text] is None else ANSWERS[text]
    assert thinking.split(text)[1] == asyncio.run(shown()) == answer


def delta(index=0, id=None, name=None, arguments=""):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "deltas",
    [
        [delta(name="f", arguments='{"n": 1}'), delta(name="f", arguments='{"n": 2}')],
        [delta(id="a", name="f"), delta(arguments='{"n": 1}'), delta(id="a", name="f"), delta(arguments='{"n": 2}')],
        [delta(0, "a", "f", '{"n":'), delta(1, "b", "f", '{"n":'), delta(0, arguments="1}"), delta(1, arguments="2}")],
        [delta(0, "a", "f", '{"n":'), delta(0, "a", "f", "1}"), delta(0, "a", "f"), delta(0, "b", "f", {"n": 2})],
        [delta(None, "taken", "f", "{}"), delta(None, arguments='{"n": 1}'), delta(None, "b", "f", '{"n": 2}')],
    ],
)
def test_two_calls_stay_two_however_they_are_numbered(deltas):
    reply = DIALECTS["chat"].reply(lambda id: id == "taken")
    for each in deltas:
        reply.add(json.dumps({"choices": [{"delta": {"tool_calls": [each]}}]}).encode())
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == [("f", {"n": 1}), ("f", {"n": 2})]
    assert len({call.id for call in reply.calls} - {"taken", "", None}) == 2


@pytest.mark.parametrize(
    ("said", "window"),
    [
        ("This model's maximum context length is 8,192 tokens. However, you requested 33000", 8192),
        ("request (5010 tokens) exceeds the available context size (4096 tokens)", 4096),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        ("This model's maximum prompt length is 131072 but the request contains 140000 tokens.", 131_072),
        ("`inputs` tokens + `max_new_tokens` must be <= 8193. Given: 1500 `inputs` tokens", 8193),
        ("invalid params, context window exceeds limit (2013)", 0),
    ],
)
def test_a_refusal_may_state_the_window(said, window):
    assert stated_in(refusal(said, 400)) == window


@pytest.mark.parametrize(
    ("read", "chars", "window"), [(4096, 20_000, 4096), (2500, 24_000, 4096), (5000, 20_000, 0), (400, 90_000, 0)]
)
def test_a_count_far_below_what_was_sent_shows_a_truncation(read, chars, window):
    assert truncated_to(read, chars) == window


@pytest.mark.parametrize(
    ("status", "said", "cause"),
    [
        (429, "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000, Requested 32000.", Cause.WINDOW),
        (429, "Rate limit reached for gpt-4.1 on tokens per min (TPM): Limit 30000, Used 29000.", Cause.RATE),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193.", Cause.WINDOW),
        (400, "max_tokens must be at most 4096", Cause.REPLY_LIMIT),
        (400, "max_tokens must be <= 4096", Cause.REPLY_LIMIT),
        (400, "max_tokens must be between 1 and 8192", Cause.REPLY_LIMIT),
        (400, "max_tokens exceeds the limit of 8192", Cause.REPLY_LIMIT),
        (405, "Method Not Allowed", Cause.NAME),
        (407, "Proxy Authentication Required", Cause.UNREACHABLE),
    ],
)
def test_a_refusal_gets_the_cause_that_can_be_mended(status, said, cause):
    assert refusal(said, status).cause is cause


def test_a_stream_that_repeats_its_message_in_each_chunk_ends_only_with_its_reason():
    reply, ends = DIALECTS["chat"].reply(lambda id: False), []
    for whole, reason in (("a", None), ("aa", "length")):
        choice = {"delta": {"content": "a"}, "message": {"content": whole}, "finish_reason": reason}
        reply.add(json.dumps({"choices": [choice]}).encode())
        ends.append(reply.finish)
    assert (reply.text, ends) == ("aa", [None, "length"])
