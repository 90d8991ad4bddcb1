"""Every provider that Hermes reaches with a key works by its name, and Prime drops nothing that its profile sends."""

import json
from contextlib import ExitStack

import pytest

from bridges.model.apis import DIALECTS
from bridges.model.catalog import known_providers, look_up
from bridges.model.settings import ModelChoice
from tests.support.providers import Provider

KEY = "made-up-key-0123456789"
STAND_INS = {"chat": "lmstudio", "messages": "minimax", "responses": "openai"}  # The least strict of each API.
NAMES = {"deepseek": "deepseek-v4-pro", "zai": "glm-5.2", "gemini": "gemini-3.5-flash", "xai": "grok-4.3"}
SHAPER = """
    import json

    def run(work):
        provider = work.new_turn("", alone=True).model.provider
        return json.dumps(provider.request([{"role": "user", "content": "Hi."}], []).body)
"""
SEARCHER = """
    def run(work):
        turn = work.new_turn("", alone=True)
        schema = {"name": "web_search", "description": "Search.", "parameters": {"type": "object", "properties": {}}}
        turn.toolbox.add(schema, lambda arguments: "Found.")
        work.take_turn(turn, "Search.")
        return turn.reply
"""
PRIMES_OWN = {"model", "store", "max_tokens", "max_output_tokens"}


@pytest.fixture(scope="module")
def servers(zoo):
    zoo.add_soul("clerk", SHAPER, "daily_tokens = 100_000_000\n[caps]\nfiles = {wiki = 'ro'}")
    with ExitStack() as stack:
        yield {api: stack.enter_context(Provider.start(name)) for api, name in STAND_INS.items()}


def test_grok_is_given_our_search_under_another_name_and_not_its_own(zoo, servers):
    (server := servers["responses"]).reset()
    server.models, server.apis[0].authenticate = [NAMES["xai"]], lambda headers: None
    server.try_tool("search_the_web")
    zoo.add_soul("seeker", SEARCHER)
    zoo.configure({"model.provider": "xai", "model.url": server.url, "model.name": NAMES["xai"]})
    assert zoo.run("seeker")["reply"] == "Found."


@pytest.mark.slow
@pytest.mark.timeout(900)  # Each provider is looked up in a process of its own.
def test_each_makes_a_round_trip_with_a_tool(zoo, servers):
    keyed = [known for known in known_providers() if known.key_variables and not known.signs_in]
    assert len(keyed) >= 28
    for id in (known.provider for known in keyed):
        name = NAMES.get(id, "some-model")
        api = look_up(ModelChoice(provider=id, url=servers["chat"].url, name=name)).api
        (server := servers[api]).reset()
        server.models, server.apis[0].authenticate = [name], lambda headers: None
        server.try_tool("file_list", path="")
        zoo.configure({"model.provider": id, "model.url": server.url, "model.name": name, "model.reasoning": "high"})
        assert (id, zoo.ask("clerk")["reply"]) == (id, '["wiki/ (ro)"]')
        shaped = json.loads(zoo.run("clerk")["reply"])
        assert (id, shaped.keys() - DIALECTS[api].admit(shaped).keys() - PRIMES_OWN) == (id, set())
