"""Cut turns and probes in the Messages and Responses APIs, against strict stand-ins."""

import pytest

from tests.support.duties import put, text_of
from tests.support.providers import Provider, Raw, Say
from tests.support.zoo import until

CLERK = "daily_tokens = 100_000_000\ndaily_cost = 1e6\n[caps]\nfiles = {wiki = 'rw'}"
WRITE = Say(reasoning="I should write it down.", calls=[("file_write", {"path": "wiki/rent.md", "text": "Paid."})])


@pytest.fixture(scope="module", params=["anthropic", "openai"])
def provider(request, zoo):
    with Provider.start(request.param) as server:
        changes = {"budget.daily_cost": 1e6, "model.retry_seconds": 0}
        zoo.add_soul("clerk", toml=CLERK).configure(changes)
        named = ["--url", server.url, "--name", server.model, "--provider", server.hermes_id]
        zoo.cli("model", "set", *named, "--key-stdin", input=server.key)
        with zoo.configured({"model.reasoning": "high"}):
            yield server


@pytest.fixture
def server(provider):
    provider.reset()
    return provider


def assert_finished_with_one_write(zoo, server, sent):
    (response,) = until(lambda: zoo.signals(type="response", thread=sent["id"]))
    assert (response["data"]["text"], text_of(zoo, "wiki/rent.md")) == ("Entered.", "Edited since.")
    cut, resumed = (request for request in server.requests if request.after_tool)
    assert cut.body == resumed.body and (b'"signature"' in resumed.raw or b'"encrypted_content"' in resumed.raw)
    assert {request.api for request in server.requests} == {server.api} != {"chat"} and not server.rejections


def test_a_cut_turn_goes_on_with_its_reasoning(zoo, server):
    server.play(WRITE, Say(then="stall"), "Entered.")
    sent = zoo.send("request", "clerk", text="Enter the rent.")
    until(lambda: len(server.requests) == 2)
    put(zoo, "wiki/rent.md", "Edited since.")
    zoo.call("restart", soul="clerk")
    assert_finished_with_one_write(zoo, server, sent)


def test_probes_find_the_end_of_an_outage(zoo, server):
    replies = iter([WRITE, Raw(503), Raw(503), "OK.", "Entered."])

    def script(request):
        if request.last == "Say OK.":
            put(zoo, "wiki/rent.md", "Edited since.")
        return next(replies)

    server.script = script
    sent = zoo.send("request", "clerk", text="Enter the rent.")
    assert_finished_with_one_write(zoo, server, sent)
    assert [(request.last, request.limit) for request in server.requests[2:4]] == [("Say OK.", 16)] * 2
