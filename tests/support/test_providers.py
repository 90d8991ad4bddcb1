"""The stand-ins for providers take what the official SDKs send, and refuse what the real providers refuse."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import httpx
import openai
import pytest
import socksio
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.providers import PROVIDERS, Fault, Provider, Say, Usage
from tests.support.proxies import Asked, HttpProxy, SocksProxy
from tests.support.slow import ONE_OF_EACH_API, slow_but
from tests.support.zoo import until

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
CALL = Say(
    "Let me look.", [("read", {"path": "a/long/path/to/ä"}), ("read", {"path": "b"})], "I should read both files."
)
SIGNED = ["deepseek", "kimi", "gemini", "openrouter", "nous", "anthropic", "minimax", "openai", "chatgpt"]


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(Provider.start(name))


def headers(server):
    if server.name == "anthropic":
        return {"x-api-key": server.key, "anthropic-version": "2023-06-01"}
    return {"authorization": f"Bearer {server.key}", "chatgpt-account-id": server.account}


def question(server, text="Read it.", system="Be brief."):
    said = [{"role": "user", "content": text}]
    body = {"model": server.model, "stream": True}
    if server.api == "messages":
        tools = [{"name": "read", "input_schema": SCHEMA}]
        return body | {"system": system, "messages": said, "tools": tools, "max_tokens": 500}
    if server.api == "responses":
        tools = [{"type": "function", "name": "read", "parameters": SCHEMA}]
        body |= {"store": False, "include": ["reasoning.encrypted_content"], "reasoning": {"summary": "auto"}}
        return body | {"instructions": system, "input": said, "tools": tools}
    body["tools"] = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
    body["stream_options"] = None if server.name == "mistral" else {"include_usage": True}
    return body | {"messages": [{"role": "system", "content": system}, *said]}


def post(server, body, url=None, proxy=None, **options):
    options.setdefault("headers", headers(server))
    return httpx.post((url or server.url) + server.apis[0].path, json=body, proxy=proxy, trust_env=False, **options)


def events(reply):
    data = [line.removeprefix("data: ") for line in reply.text.split("\n") if line.startswith("data: ")]
    return [json.loads(each) for each in data if each != "[DONE]"]


def follow_up(server):
    """Has the model call two tools, and returns the request that rightly answers them."""
    server.play(CALL, "Done.")
    body = question(server)
    if server.api == "responses":
        items = [each["item"] for each in events(post(server, body)) if each["type"] == "response.output_item.done"]
        ids = [item["call_id"] for item in items if "call_id" in item]
        body["input"] += items + [{"type": "function_call_output", "call_id": id, "output": "Text."} for id in ids]
        return body
    whole = post(server, {name: value for name, value in body.items() if not name.startswith("stream")}).json()
    if server.api == "messages":
        ids = [block["id"] for block in whole["content"] if "id" in block]
        results = [{"type": "tool_result", "tool_use_id": id, "content": "Text."} for id in ids]
        body["messages"] += [{"role": "assistant", "content": whole["content"]}, {"role": "user", "content": results}]
        return body
    message = whole["choices"][0]["message"]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "Text."} for call in message["tool_calls"]]
    body["messages"] += [message, *results]
    return body


def sdk(server):
    return openai.OpenAI(base_url=server.url, api_key=server.key or "none", http_client=httpx.Client(trust_env=False))


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_tool_round_trip_looks_the_same_in_every_api(start, name):
    server = start(name)
    assert "Done." in post(server, follow_up(server)).text
    assert server.rejections == []
    first, second = server.requests
    assert (first.system, first.last, first.tools, first.after_tool) == ("Be brief.", "Read it.", {"read"}, False)
    assert (second.results, second.after_tool) == (["Text.", "Text."], True)


@pytest.mark.parametrize("name", ["openai-chat", "deepseek", "kimi", "groq", "llama.cpp", "lmstudio", "ollama"])
def test_the_sdk_puts_a_chat_stream_together(start, name):
    server = start(name)
    server.play(CALL)
    state = ChatCompletionStreamState()
    with sdk(server) as client:
        for chunk in client.chat.completions.create(**question(server)):
            state.handle_chunk(ChatCompletionChunk.model_validate(chunk.to_dict()))
    reply = state.get_final_completion()
    message = reply.choices[0].message
    assert message.content == CALL.text
    assert [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls] == CALL.calls
    assert reply.usage.total_tokens == server.requests[0].usage.total


def test_the_sdk_puts_a_responses_stream_together_and_may_send_it_back(start):
    server = start("openai")
    server.play(CALL, "Done.")
    body = question(server)
    del body["stream"]
    with sdk(server) as client, client.responses.stream(**body) as stream:
        reply = stream.get_final_response()
        assert reply.output_text == CALL.text
        results = [
            {"type": "function_call_output", "call_id": call.call_id, "output": "."} for call in reply.output[2:]
        ]
        body["input"] += [item.to_dict() for item in reply.output[:1]]
        body["input"] += [
            item.model_dump(include={"type", "call_id", "name", "arguments"}) for item in reply.output[2:]
        ]
        assert client.responses.create(**body | {"input": body["input"] + results}).output_text == "Done."
    server.play(CALL)
    for each in events(post(server, question(server))):
        TypeAdapter(ResponseStreamEvent).validate_python(each)


@pytest.mark.parametrize("name", ["anthropic", "minimax"])
def test_the_sdk_puts_a_messages_stream_together_and_may_send_it_back(start, name):
    anthropic = pytest.importorskip("anthropic")
    server = start(name)
    server.play(CALL, "Done.")
    body = question(server)
    del body["stream"]
    key = {"api_key" if name == "anthropic" else "auth_token": server.key}
    with anthropic.Anthropic(base_url=server.url, http_client=httpx.Client(trust_env=False), **key) as client:
        with client.messages.stream(**body) as stream:
            reply = stream.get_final_message()
        assert [(call.name, call.input) for call in reply.content[2:]] == CALL.calls
        assert reply.usage.input_tokens == server.requests[0].tokens
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "."} for call in reply.content[2:]]
        body["messages"] += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
        assert client.messages.create(**body).content[0].text == "Done."
        assert client.models.list().data[0].id == server.model


def without_state(value, replacement):
    """Removes each piece of reasoning state, or puts `replacement` in its place."""
    if isinstance(value, list):
        kept = [each for each in value if replacement or each.get("type") not in ("thinking", "reasoning")]
        return [without_state(each, replacement) for each in kept]
    if not isinstance(value, dict):
        return value
    state = {"reasoning_content", "signature", "thought_signature", "encrypted_content"}
    lost = set() if replacement else state | {"reasoning_details"}
    return {
        name: replacement if name in state else each if name == "include" else without_state(each, replacement)
        for name, each in value.items()
        if name not in lost
    }


@pytest.mark.parametrize("name", SIGNED)
@pytest.mark.parametrize("replacement", [None, "QUJD"])
def test_lost_or_altered_reasoning_is_refused(start, name, replacement):
    server = start(name)
    assert post(server, without_state(follow_up(server), replacement)).status_code == 400
    assert any(word in server.rejections[0].why for word in ("reasoning", "thinking", "signature", "encrypted"))


@pytest.mark.parametrize("name", ["openai-chat", "anthropic", "openai"])
def test_unpaired_and_repeated_ids_are_refused(start, name):
    server = start(name)
    body = follow_up(server)
    field = "input" if server.api == "responses" else "messages"
    assert post(server, body | {field: body[field][:-1]}).status_code == 400
    assert post(server, body).status_code == 200
    first, second = (part.id for part in server.requests[-1].parts if part.kind == "call")
    assert post(server, json.loads(json.dumps(body).replace(second, first))).status_code == 400


def mark(text):
    return {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}


def tool_taking(schema):
    parameters = {"type": "object", "properties": {"text": {"type": "string"} | schema}}
    return {"tools": [{"type": "function", "function": {"name": "write", "parameters": parameters}}]}


PADDED = {"messages": [{"role": "user", "content": "Hello.", "reasoning_content": " "}]}


@pytest.mark.parametrize(
    ("name", "change", "why"),
    [
        ("openai-chat", {"max_tokens": 9}, "Use 'max_completion_tokens'"),
        ("openai-chat", {"max_completion_tokens": 128_001}, "at most 128000"),
        ("openai-chat", {"thinking": {}}, "Unknown parameter"),
        ("openai-chat", {"messages": [7]}, "schema"),
        ("openai", {"model": "other"}, "does not exist"),
        ("chatgpt", {"max_output_tokens": 99}, "Unsupported parameter: max_output_tokens"),
        ("chatgpt", {"store": True}, "Store must be"),
        ("mistral", PADDED, "extra_forbidden"),
        ("mistral", {"stream_options": {"include_usage": True}}, "include_usage"),
        ("groq", PADDED, "'reasoning_content' is unsupported"),
        ("gemini", {"store": False}, "Cannot find field"),
        ("anthropic", {"system": [mark("A")] * 5}, "Found 5"),
        ("anthropic", {"stream_options": {}}, "Extra inputs"),
        ("llama.cpp", tool_taking({"maxLength": 2000}), "grammar"),
        ("lmstudio", tool_taking({"pattern": "a+"}), "must start with"),
    ],
)
def test_a_provider_refuses_what_the_real_one_does(start, name, change, why):
    server = start(name)
    assert post(server, question(server) | change).is_client_error
    assert why in server.rejections[0].why


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("anthropic", "x-api-key"),
        ("anthropic", "anthropic-version"),
        ("minimax", "authorization"),
        ("chatgpt", "chatgpt-account-id"),
        ("gemini", "authorization"),
    ],
)
def test_a_missing_header_is_refused(start, name, header):
    server = start(name)
    rest = {name: value for name, value in headers(server).items() if name != header}
    assert post(server, question(server), headers=rest).is_client_error


def test_the_newest_openai_model_takes_tools_in_chat_only_without_reasoning(start):
    server = start("openai")
    body = question(start("openai-chat")) | {"model": server.model}
    with sdk(server) as client:
        with pytest.raises(openai.BadRequestError, match="use /v1/responses"):
            client.chat.completions.create(**body)
        assert list(client.chat.completions.create(**body, reasoning_effort="none"))


@pytest.mark.parametrize("name", slow_but(PROVIDERS, *ONE_OF_EACH_API))
def test_each_fault_is_written_and_the_window_is_kept(start, name):
    server = start(name)
    for kind in server.faults - {"hang_up"}:
        server.play(Fault(kind, retry_after=7), Fault(kind, in_stream=True, text="So far"))
        reply = post(server, question(server))
        assert reply.is_error and reply.json()
        assert reply.headers.get("retry-after") == ("7" if kind == "rate_limit" else None)
        if kind != "bad_key":
            reply = post(server, question(server))
            assert reply.is_success and "So far" in reply.text and '"error"' in json.dumps(events(reply)[-1])
    for reply in (Fault("hang_up"), Say("So far", then="cut")):
        server.play(reply)
        with pytest.raises(httpx.RemoteProtocolError):
            post(server, question(server))
    server.play("Fine.")
    server.window = 1000
    reply = post(server, question(server, "word" * 1000))
    if name == "ollama":
        assert events(reply)[-1]["usage"]["prompt_tokens"] == 1000 < server.requests[-1].tokens
    else:
        assert [rejection.kind for rejection in server.rejections] == ["overflow"]
    listing = "/v1/models" if server.api == "messages" else "/models"
    assert server.model in httpx.get(server.url + listing, headers=headers(server), trust_env=False).text


def test_claude_caches_only_a_marked_prefix_that_it_has_seen(start):
    server = start("anthropic")
    long = "word" * 2000
    for system in (long, long, [mark(long)], [mark(long)], [mark("x" + long)]):
        post(server, question(server, system=system))
    found = [(request.usage.cached > 2000, request.usage.written > 2000) for request in server.requests]
    assert found == [(False, False), (False, False), (False, True), (True, False), (False, True)]


def test_reasoning_counts_against_the_limit_and_shows_only_in_geminis_total(start):
    server = start("gemini")
    server.play(Say("Late.", reasoning="hmm " * 99), Say("Yes.", usage=Usage(10, output=2, reasoning=30)))
    reply = post(server, question(server) | {"max_tokens": 50})
    assert "Late." not in reply.text and events(reply)[-1]["choices"][0]["finish_reason"] == "length"
    usage = events(post(server, question(server)))[-1]["usage"]
    assert usage == {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 42}


def test_llama_cpp_ends_a_reply_where_the_window_ends(start):
    server = start("llama.cpp")
    server.window = 100
    server.play("word" * 100)
    *_, last, bill = events(post(server, question(server) | {"max_tokens": 500}))
    assert (last["choices"][0]["finish_reason"], bill["usage"]["total_tokens"]) == ("length", 100)


@pytest.mark.parametrize(("kind", "how"), [(HttpProxy, "POST"), (SocksProxy, "SOCKS")])
def test_a_proxy_takes_a_name_to_the_stand_in(start, kind, how):
    server = start("deepseek")
    with kind(server.server_port) as proxy:
        url = proxy.url.replace("//", "//me:secret@")
        proxy.fail(1, "hang_up")
        with pytest.raises((httpx.RemoteProtocolError, socksio.ProtocolError)):
            post(server, question(server), server.named_url, url)
        assert post(server, question(server), server.named_url, url).is_success
        assert proxy.asked == [Asked(how, "api.deepseek.com", 80, "me:secret")] * 2
        assert len(server.requests) == 1 and "proxy-authorization" not in server.requests[0].headers

        server.play(Say("So far", then="stall"))
        with httpx.stream(
            "POST",
            f"{server.named_url}/chat/completions",
            json=question(server),
            headers=headers(server),
            proxy=url,
            trust_env=False,
        ) as reply:
            assert any("So far" in line for line in reply.iter_lines())
        until(lambda: server.hang_ups == 1)


def test_the_http_proxy_tunnels_or_refuses(start):
    server = start("ollama")
    with HttpProxy(server.server_port) as proxy, closing(HTTPConnection(*proxy.server_address)) as connection:
        connection.set_tunnel("model.test", 443)
        proxy.fail()
        with pytest.raises(OSError, match="502"):
            connection.connect()
        connection.request("GET", "/api/ps")
        assert json.load(connection.getresponse()) == {"models": []}
        assert proxy.asked == [Asked("CONNECT", "model.test", 443)] * 2
