"""The stand-in for llama.cpp agrees with a real llama-server."""

import json

import httpx
import pytest

from tests.support import llama
from tests.support.providers import Provider, use

SCHEMAS = [
    ({"maxLength": 1999}, True),
    ({"maxLength": 2000}, False),
    ({"type": "array", "items": {"type": "string"}, "maxItems": 1998}, True),
    ({"type": "array", "items": {"type": "string"}, "maxItems": 1999}, False),
    ({"anyOf": [{"type": "string", "format": "date-time"}, {"type": "null"}]}, True),
    ({"anyOf": [{"type": "string", "maxLength": 5000}, {"type": "null"}]}, False),
    ({"pattern": r"^(?:a|b)\.[\x20-\x7e]{1,9}$"}, True),
    ({"pattern": "[a-z]+"}, False),
    ({"pattern": r"^\d+$"}, False),
    ({"pattern": r"^[a\.]+$"}, False),
    ({"pattern": r"^a\-b$"}, False),
    ({"$ref": "#/$defs/missing"}, False),
]


@pytest.fixture(scope="module")
def real():
    with llama.running("thin") as server:
        yield server


@pytest.fixture
def whole():
    with llama.running("whole") as server:
        yield server


@pytest.fixture
def stand_in(real):
    with Provider.start("llama.cpp") as server:
        server.window = real.window
        yield server


def ask(server, messages, city=None, **more):
    parameters = {"type": "object", "properties": {"city": {"type": "string"} | (city or {})}, "required": ["city"]}
    function = {"name": "weather", "description": "Tell the weather.", "parameters": parameters}
    body = {"model": "any", "messages": messages, "tools": [{"type": "function", "function": function}]}
    return httpx.post(f"{server.url}/chat/completions", json=body | more, timeout=200, trust_env=False)


def question(city):
    return [{"role": "user", "content": f"What is the weather in {city}?"}]


def example(city):
    call = {"id": city, "type": "function", "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
    result = {"role": "tool", "tool_call_id": city, "content": "Sunny"}
    answer = {"role": "assistant", "content": "It is sunny."}
    return [*question(city), {"role": "assistant", "content": None, "tool_calls": [call]}, result, answer]


@pytest.mark.parametrize(("schema", "works"), SCHEMAS)
def test_the_same_schemas_break_the_grammar(real, stand_in, schema, works):
    before = real.grammar_errors()
    is_answered = ask(real, question("Rome"), schema, max_tokens=1).is_success
    assert (is_answered and real.grammar_errors() == before) == works
    assert ask(stand_in, question("Rome"), schema).is_success == works


def test_both_tell_the_window_and_an_overflow_alike(real, stand_in):
    for server in (real, stand_in):
        with httpx.Client(base_url=server.url.removesuffix("/v1"), trust_env=False) as client:
            assert client.get("/props").json()["default_generation_settings"]["n_ctx"] == 4096
            assert client.get("/v1/models").json()["data"][0]["meta"]["n_ctx"] == 4096
            assert client.get("/v1/props").status_code == 404
        reply = ask(server, question("word " * 5000), stream=True)
        error = reply.json()["error"]
        size = error.pop("n_prompt_tokens")
        message = f"request ({size} tokens) exceeds the available context size (4096 tokens), try increasing it"
        assert reply.status_code == 400
        assert error == {"code": 400, "message": message, "type": "exceed_context_size_error", "n_ctx": 4096}


def test_both_stream_a_tool_call_alike(whole, stand_in):
    """So small a model calls a tool only after it has seen that done."""
    stand_in.play(use("weather", city="Rome"))
    messages = example("Oslo") + example("Lima") + question("Rome")
    for server in (whole, stand_in):
        reply = ask(server, messages, stream=True, stream_options={"include_usage": True}, max_tokens=60)
        first, *middle, last, bill = (json.loads(line[6:]) for line in reply.text.split("\n") if "{" in line)
        assert first["choices"][0]["delta"] == {"role": "assistant", "content": None}
        calls = [chunk["choices"][0]["delta"]["tool_calls"][0] for chunk in middle]
        assert (len(calls[0]["id"]), calls[0]["function"]["name"]) == (32, "weather")
        assert json.loads("".join(call["function"]["arguments"] for call in calls)) == {"city": "Rome"}
        assert last["choices"][0]["finish_reason"] == "tool_calls"
        assert bill["choices"] == []
        assert bill["usage"].keys() == {"prompt_tokens", "completion_tokens", "total_tokens", "prompt_tokens_details"}
