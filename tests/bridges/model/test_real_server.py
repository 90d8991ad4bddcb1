"""The Zoo against a real llama-server. Its model is too small to judge, but the wire, grammar and window are real."""

import json

import httpx
import pytest

from bridges.declare import capabilities
from tests.support import llama
from tests.support.zoo import Zoo

# The thin model never stops by itself. With these it says OK, and then prefers the end of its turn.
SAY_OK = {"logit_bias": [["OK", 2000], [2, 1000]], "presence_penalty": 2000, "repeat_last_n": 1}
EVERY_TOOL = """
    from souls.hermes.provider import for_any_grammar
    import json

    def run(work):
        return json.dumps(for_any_grammar([{"type": "function", "function": work.request["tool"]}]))
"""


@pytest.fixture(scope="module")
def server():
    with llama.running("thin", window=2048) as server:
        yield server


@pytest.fixture(scope="module")
def zoo(tmp_path_factory, server):
    zoo = Zoo(tmp_path_factory.mktemp("llama"))
    try:
        zoo.up().cli("model", "set", "--url", server.url, "--name", server.model)
        yield zoo.configure({"model.max_tokens": 48, "model.extra": SAY_OK})
    finally:
        zoo.down()


@pytest.mark.slow
def test_model_test_makes_a_round_trip_and_finds_the_window(zoo):
    with llama.running("whole", window=2048) as whole, zoo.configured({"model.url": whole.url, "model.extra": None}):
        said = zoo.cli("model", "test").stdout
    assert "Tool call: works" in said and "Window: 2,048 tokens" in said and "$0.00 on your own server" in said


@pytest.mark.slow
def test_every_tool_has_a_grammar(zoo, server):
    zoo.add_soul("lister", EVERY_TOOL)
    for method in (method for cls in capabilities().values() for method in cls.methods().values() if method.is_tool):
        tools = json.loads(zoo.run("lister", tool=method.schema)["reply"])
        body = {"messages": [{"role": "user", "content": "Hi."}], "tools": tools, "max_tokens": 1}
        reply = httpx.post(f"{server.url}/chat/completions", json=body, timeout=200, trust_env=False)
        assert (method.name, reply.status_code, server.grammar_errors()) == (method.name, 200, [])


@pytest.mark.slow
def test_a_chat_outgrows_the_window(zoo):
    """Digits are a token each, so these three come to some 2,250, and the estimate by bytes is far too low."""
    zoo.add_soul("clerk")
    lines = [f"Note {n}: {' '.join(str(n * 1000 + k) for k in range(150))}. Say OK." for n in (1, 2, 3)]
    printed = zoo.cli("chat", "clerk", input="\n".join(lines) + "\n", status=None).stdout
    runs = zoo.runs("clerk")
    assert len(runs) == 3 and all(run["outcome"] == "ok" or "reply limit of 48" in run["error"] for run in runs), runs
    assert "earlier turns were summed up" in printed
