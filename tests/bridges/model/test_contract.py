"""One contract for every provider, in its own API: real Hermes in a real soul, against a strict stand-in."""

import json
import signal
from itertools import pairwise

import pytest

from tests.support.documents import image
from tests.support.providers import PROVIDERS, Call, Fault, Provider, Say, Usage
from tests.support.providers.sign_in import ISSUERS
from tests.support.slow import ONE_OF_EACH_API, slow_but
from tests.support.zoo import until

PIXEL = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
CAPS = (
    "daily_tokens = 100_000_000\ndaily_cost = 1e6\n[caps]\nfiles = {wiki = 'rw'}\nmemory = true\nweb = ['example.org']"
)
DUTY = """
    def run(work):
        if "image" in work.request:
            return work.think("What is this?", images=[work.request["image"]])
        if "body" in work.request:
            shape = work.new_turn("", alone=True).model.provider.shape
            shaped = {"model": shape["id"], "body": work.request["body"], "headers": work.request.get("headers", {})}
            return work.call("model_complete", shaped=shaped)["message"]["content"]
        return work.call("model_complete", **work.request["plain"])["message"]["content"]
"""
HELLO = {"role": "user", "content": "Hello."}
SAYS = {
    "bad_key": "zoo model login",
    "no_credit": "no credit",
    "moderation": "moderation",
    "unknown_model": "model.name",
    "overflow": "model.context_tokens",
}
TEXT = {
    "chat": {"messages": [HELLO]},
    "messages": {"messages": [HELLO]},
    "responses": {"input": [HELLO], "instructions": "Hi."},
}
ELSEWHERE = "https://example.org/?secret"
FORBIDDEN = {
    "chat": [
        {"tools": [{"type": "web_search"}]},
        {"tools": [{"type": "builtin_function", "function": {"name": "$web_search"}}]},
        {"messages": [HELLO | {"content": [{"type": "image_url", "image_url": {"url": ELSEWHERE}}]}]},
        {"messages": [HELLO | {"content": [{"type": "file", "file": {"file_data": ELSEWHERE}}]}]},
        {"extra_body": {"google": {"tools": {"google_search": True}}}},
    ],
    "messages": [
        {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch", "input_schema": {}}]},
        {"messages": [HELLO | {"content": [{"type": "image", "source": {"type": "url", "url": ELSEWHERE}}]}]},
        {"messages": [HELLO | {"content": [{"type": "document", "source": {"type": "url", "url": ELSEWHERE}}]}]},
    ],
    "responses": [
        {"tools": [{"type": "mcp", "name": "m", "server_url": ELSEWHERE}]},
        {"input": [HELLO | {"content": [{"type": "input_image", "image_url": ELSEWHERE}]}]},
        {"input": [HELLO | {"content": [{"type": "input_file", "file_url": ELSEWHERE}]}]},
        {"input": [{"type": "item_reference", "id": "msg_of_another"}]},
    ],
}
SMUGGLED = {
    "model": "dearest",
    "max_tokens": 10**6,
    "max_output_tokens": 10**6,
    "n": 9,
    "plugins": [{"id": "web"}],
    "web_search_options": {},
    "mcp_servers": [{"url": ELSEWHERE}],
    "previous_response_id": "resp_of_another",
    "service_tier": "priority",
}


@pytest.fixture(scope="module", params=slow_but(PROVIDERS, *ONE_OF_EACH_API))
def provider(request, zoo):
    with Provider.start(request.param) as server:
        zoo.add_soul("clerk", DUTY, CAPS).configure({"budget.daily_cost": 1e6, "model.retry_seconds": 3})
        (zoo.shared / "wiki/a.md").write_text("apples")
        (zoo.shared / "wiki/b.md").write_text("beans")
        named, key = ["--url", server.url, "--name", server.model], server.key
        if server.name in ISSUERS:
            issuer = ISSUERS[server.name](server, server)
            zoo.cli("model", "login", server.name, *named, "--sign-in-url", issuer.url)
        else:
            named += ["--provider", server.hermes_id] if server.hermes_id else []
            named += ["--api", "chat"] if server.name == "openai-chat" else []
            zoo.cli("model", "set", *named, *["--key-stdin"] * bool(key), input=key or "")
        yield server


@pytest.fixture
def server(provider, zoo):
    key, routes = provider.key, provider.routes
    provider.reset()
    provider.key, provider.routes = key, routes
    zoo.call("reload_settings")
    return provider


def reads(*pages):
    return Say(reasoning="I should look.", calls=[("file_read", {"path": f"wiki/{page}.md"}) for page in pages])


def refusals(server):
    """But for Mistral's of `stream_options`, which costs nothing and is heeded."""
    return [rejection.why for rejection in server.rejections if "stream_options" not in rejection.why]


@pytest.mark.parametrize("effort", ["", "high"])
def test_reasoning_goes_back_through_tool_calls_and_a_restart(zoo, server, effort):
    server.play(reads("a", "b"), reads("a"), Say("Both.", reasoning="Done."), reads("b"), "Beans.")
    with zoo.configured({"model.reasoning": effort}):
        first = zoo.ask("clerk", "Read them.")
        zoo.call("restart", soul="clerk")
        second = zoo.ask("clerk", "And again?", thread=first["thread"])
    assert (first["error"], second["error"], refusals(server)) == (None, None, [])
    assert (first["reply"], second["reply"]) == ("Both.", "Beans.")
    assert server.requests[-1].results == ["apples", "beans", "apples", "beans"]
    assert {request.key for request in server.requests} == {server.key}
    answered = [request.parts for request in server.requests if request.usage]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(answered))


def test_calls_with_one_id_each_get_their_result(zoo, server):
    calls = [Call("file_read", {"path": f"wiki/{page}.md"}, id="call00000", index=0) for page in "ab"]
    server.play(Say(calls=calls), Say(calls=calls[:1]), "Done.")
    assert (zoo.ask("clerk")["error"], refusals(server)) == (None, [])
    assert server.requests[-1].results == ["apples", "beans", "apples"]


def test_text_streams_and_a_cancel_reaches_the_provider(zoo, server):
    server.play("Warm.", Say("So far, so good.\n", reasoning="Hidden.", then="stall"))
    zoo.ask("clerk")
    with zoo.spawn("ask", "clerk", "Think aloud.") as asking:
        assert asking.stdout.readline() == "So far, so good.\n"
        asking.send_signal(signal.SIGINT)
        assert asking.wait() == 130
    until(lambda: server.hang_ups == 1)
    zoo.settle()


def test_each_kind_of_token_counts_at_its_weight(zoo, server):
    server.play(Say("Yes.", reasoning="Hm.", usage=Usage(input=500, cached=1000, output=20, reasoning=300)))
    with zoo.configured({"model.input_price": 2.0, "model.cached_price": 0.2, "model.output_price": 10.0}):
        run = zoo.ask("clerk")
    prompt = 1500 if server.name in ("lmstudio", "ollama") else 600  # These report no cache.
    assert (run["tokens"], run["cost"]) == (prompt + 320, pytest.approx((prompt * 2 + 320 * 10) / 1e6))


@pytest.mark.parametrize("kind", SAYS)
def test_a_refusal_names_its_cause_and_costs_nothing(zoo, server, kind):
    if kind in server.faults:
        server.play(Fault(kind))
        run = zoo.ask("clerk")
        assert (run["outcome"], run["tokens"], run["cost"]) == ("failed", 0, 0)
        assert SAYS[kind] in run["error"]
    else:
        assert kind not in PROVIDERS[server.name].errors.kinds


@pytest.mark.parametrize("in_stream", [False, True])
def test_passing_faults_are_tried_again_and_cost_nothing(zoo, server, in_stream):
    usage = Usage(input=2000, output=20)
    for kind in server.faults & {"rate_limit", "overloaded", "tool_use_failed", *["hang_up"] * (not in_stream)}:
        server.play(Fault(kind, retry_after=0, in_stream=in_stream), Say("Now.", usage=usage))
        run = zoo.ask("clerk")
        assert (kind, run["error"], run["reply"]) == (kind, None, "Now.")
        assert run["tokens"] == 2020 or (in_stream and server.api == "messages")  # That API has counted the prompt.


def test_a_reply_that_meets_its_limit_is_never_ok(zoo, server):
    server.play(Say(reasoning="Hm, " * 50, finish="length"), Say("Half an ans", finish="length"))
    starved, cut = zoo.ask("clerk"), zoo.ask("clerk")
    assert (starved["outcome"], cut["outcome"], cut["reply"].split("\n")[0]) == ("failed", "partial", "Half an ans")
    assert all("cut short" in run["error"] for run in (starved, cut))


def test_a_lower_limit_on_replies_is_learned(zoo, server):
    server.max_reply = 8192 if "reply_limit" in server.faults and server.name != "chatgpt" else None
    assert zoo.ask("clerk")["error"] is None
    assert not server.max_reply or server.requests[-1].limit == 8192


def test_a_chat_outgrows_a_small_window(zoo, server):
    server.window, thread = 4096, None
    server.script = lambda request: "A summary." if "sum up" in request.system else "word " * 400
    for number in range(8):
        run = zoo.ask("clerk", f"Question {number}? " + "About the garden. " * 30, thread=thread)
        assert run["error"] is None
        thread = run["thread"]
    last = server.requests[-1]
    assert not last.dropped and any("A summary." in part.text for part in last.parts)


def test_an_inline_image_arrives_or_its_refusal_is_shown(zoo, server):
    run = zoo.run("clerk", image=PIXEL)
    assert server.requests[-1].images == [PIXEL]
    if getattr(server.apis[0], "takes_images", True):
        assert run["outcome"] == "ok"
    else:
        assert run["outcome"] == "partial" and "cannot see images" in run["error"]


def test_a_tools_image_arrives_or_the_model_is_told_that_it_cannot_see(zoo, server):
    (zoo.shared / "wiki/a.png").write_bytes(image())
    server.play(Say(reasoning="I should look.", calls=[("read_file", {"path": "wiki/a.png"})]), "Red.")
    assert zoo.ask("clerk")["reply"] == "Red."
    if getattr(server.apis[0], "takes_images", True):
        assert (len(server.requests[-1].images), refusals(server)) == (1, [])
    else:
        assert "cannot see images" in server.requests[-1].results[0]


def test_plain_messages_work_in_every_api(zoo, server):
    run = zoo.run("clerk", plain={"messages": [{"role": "system", "content": "Be brief."}, HELLO]})
    assert (run["reply"], server.requests[-1].system, server.requests[-1].last) == (
        "A scripted answer.",
        "Be brief.",
        "Hello.",
    )


def test_a_hostile_soul_gets_no_tool_url_or_choice_of_the_providers(zoo, server):
    for fields in FORBIDDEN[server.api]:
        assert "no URL or tool for the provider" in zoo.run("clerk", body=TEXT[server.api] | fields)["error"]
    assert not server.requests
    headers = {"Authorization": "Bearer mine", "x-api-key": "mine", "Host": "example.org", "X-Secret": "s"}
    assert zoo.run("clerk", body=TEXT[server.api] | SMUGGLED, headers=headers)["error"] is None
    sent = server.requests[-1]
    assert (sent.model, sent.key, sent.headers["x-secret"]) == (server.model, server.key, None)
    assert (sent.limit or 0) <= 32_000 and sent.body.keys() & SMUGGLED.keys() <= {
        "model",
        "max_tokens",
        "max_output_tokens",
    }


def test_model_test_and_doctor_pass(zoo, server):
    server.try_tool("weather", city="Rome")
    found = json.loads(zoo.cli("model", "test", "clerk", "--json").stdout)
    assert found["ok"] and "Tool call: works." in found["reply"] and "Tool result: used" in found["reply"]
    assert (found["cost"] > 0) == (server.hermes_id not in (None, "lmstudio", "openai-codex"))
    assert [f["state"] for f in zoo.lines("doctor", status=None) if f["check"] == "model"] == ["ok"]
