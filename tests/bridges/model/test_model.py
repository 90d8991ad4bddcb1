"""The model capability in this process, with a real database and the scripted server."""

import asyncio
from contextlib import closing
from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from bridges.authority.credentials import Lease
from bridges.declare import Call
from bridges.model.capability import Model
from bridges.model.ceiling import IMAGE_BYTES, TEMPLATE_TOKENS, Counted, Prompt, ceiling
from bridges.model.endpoint import Endpoint, Listing
from bridges.model.prices import Prices
from bridges.model.request import Completion
from bridges.model.spending import Amount, Limits, Need, Spending
from bridges.model.upstream import proxy_for
from bridges.run import Run, Share
from identities.secrets import Mask
from tests.support.model import Raw, Say
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, Unavailable, ZooError
from zoolib.text import to_json


class FixedSpending(Spending):
    """With limits and a calendar that a test sets."""

    def __init__(self, db):
        self.today, self.limits = "2026-01-10", Limits(Amount(30_000, 5), Amount(100_000, 5))
        super().__init__(db, lambda: self.today, lambda _: self.limits, lambda *_: None)

    def room_on(self, today):
        self.today = today
        return self.room("sage", 0)

    def spend(self, tokens, cost=0):
        held = asyncio.run(self.reserve("sage", Need(1, 0)))
        self.settle(held, Amount(tokens, cost), Amount(tokens, cost))


@pytest.fixture
def spending(tmp_path):
    with closing(Database(tmp_path / "zoo.db")) as db:
        yield FixedSpending(db)


class Host(Clock):
    wall = 100_000

    def __init__(self, url, **more):
        super().__init__()
        self.endpoint, self.warnings = replace(Endpoint(Listing(url), "scripted", 100, 30), **more), {}

    def now(self):
        return self.wall

    async def endpoints(self, soul):
        return [self.endpoint]

    async def authorize(self, soul, endpoint):
        return Lease(), {}

    async def replace_key(self, endpoint, lease, fault):
        return False

    def warn(self, kind, soul, text):
        self.warnings |= {kind: text} if text else {}

    def streamed(self, run, text):
        pass


async def ask(capability, text="Hello."):
    args = Completion(messages=[{"role": "user", "content": text}])
    return (await capability.model_complete(Call(Run(1, "sage", "thread"), True), args))["message"]["content"]


def test_a_reply_that_was_shortened_to_fit_costs_only_what_it_used(spending):
    share = Share(8000)
    held = asyncio.run(spending.reserve("sage", Need(400, 1_000_000), (share,)))
    assert (held.reply, share.left, spending.by_soul()["sage"]["charged"]) == (7600, 0, 8000)
    spending.settle(held, Amount(420), Amount(420))
    assert (share.left, spending.room("sage"), spending.room("scribe")) == (7580, 29_580, 30_000)


def test_a_reservation_that_a_crash_left_unsettled_stays_spent(spending):
    asyncio.run(spending.reserve("sage", Need(400, 1_000_000)))
    with pytest.raises(Denied, match="budget"):
        asyncio.run(FixedSpending(spending._db).reserve("sage", Need(1, 100)))


def test_a_call_waits_for_what_another_has_only_reserved(spending):
    async def scenario():
        first = await spending.reserve("sage", Need(400, 1_000_000))
        second = asyncio.ensure_future(spending.reserve("sage", Need(400, 1_000_000)))
        await asyncio.sleep(0)
        assert not second.done() and spending.room("sage") == 30_000
        spending.settle(first, Amount(1000), Amount(1000))
        return (await second).reply

    assert asyncio.run(scenario()) == 28_600


def test_dollars_shorten_a_reply_and_then_refuse_it_but_never_a_free_one(spending):
    dear = Need(1000, 20_000, prices=Prices(100, 500, written_weight=1))
    held = asyncio.run(spending.reserve("sage", dear))
    assert (held.reply, held.held.cost) == (pytest.approx(9800, abs=1), pytest.approx(5, abs=0.001))
    spending.settle(held, Amount(2000, 4.95), Amount(2000, 4.95))
    with pytest.raises(Denied, match=r"of \$5.00 has \$0.0500 left.*daily_cost"):
        asyncio.run(spending.reserve("scribe", dear))
    spending.spend(0, cost=0.05)
    assert asyncio.run(spending.reserve("sage", Need(1000, 100))).reply == 100


def test_a_prompt_that_costs_a_token_a_byte_cannot_pass_the_budget(spending, model):
    model.script = lambda request: Say("Yes.", usage={"prompt_tokens": len(to_json(request["messages"]))})
    host = Host(model.url)

    async def scenario():
        capability = Model(host, spending, host, Mask())
        for letter in "abcd":
            await ask(capability, letter * 8000)

    with pytest.raises(Denied, match="over budget"):
        asyncio.run(scenario())
    assert 24_000 < spending.by_soul()["sage"]["tokens"] <= 30_000
    assert host.warnings == {}


def test_a_stream_that_the_provider_cuts_is_charged_what_it_used(spending, model):
    model.play(Say("Half", then="cut"))
    host = Host(model.url)
    with pytest.raises(ZooError, match="cut"):
        asyncio.run(ask(Model(host, spending, host, Mask()), "a" * 9000))
    assert 3000 < spending.by_soul()["sage"]["charged"] < 3100


def test_a_call_that_we_abandon_before_its_bill_is_charged_the_most_that_it_can_cost(spending, model):
    model.play(Say("Half", then="stall"))
    host = Host(model.url, stall_seconds=0.3)
    with pytest.raises(ZooError, match="stall_seconds"):
        asyncio.run(ask(Model(host, spending, host, Mask()), "a" * 9000))
    assert 9000 + TEMPLATE_TOKENS < spending.by_soul()["sage"]["charged"] < 9600


def test_a_providers_bill_counts_for_a_model_that_no_list_has(spending, model):
    model.play(Say("Yes.", usage={"prompt_tokens": 40, "completion_tokens": 10, "cost": 2.4}))
    host = Host(model.url)

    async def scenario():
        capability = Model(host, spending, host, Mask())
        for _ in range(3):
            await ask(capability)

    with pytest.raises(Denied, match="daily_cost"):
        asyncio.run(scenario())
    assert spending.by_soul()["sage"]["cost"] == 2.4 * len(model.requests) <= 5


def test_an_image_counts_as_a_picture_and_text_that_poses_as_one_does_not():
    url = "data:image/png;base64," + "A" * 10**6
    image, text = {"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": url}
    sizes = [Prompt.of({"messages": [{"role": "user", "content": [part]}]}).size for part in (image, text)]
    assert IMAGE_BYTES < sizes[0] < IMAGE_BYTES + 100 and sizes[1] > 10**6


@pytest.mark.parametrize(
    ("url", "setting", "proxy"),
    [
        ("https://api.example.org/v1", "", "socks5://127.0.0.1:9050"),
        ("http://127.0.0.1:8080/v1", "", None),
        ("http://0.0.0.0:8080/v1", "", None),
        ("http://llama.localhost/v1", "", None),
        ("https://near.example.org/v1", "", None),
        ("http://127.0.0.1:8080/v1", "http://127.0.0.1:3128", "http://127.0.0.1:3128"),
    ],
)
def test_the_environments_proxy_is_used_but_not_for_this_machine(monkeypatch, url, setting, proxy):
    monkeypatch.setattr("os.environ", {"ALL_PROXY": "socks://127.0.0.1:9050", "NO_PROXY": "near.example.org"})
    assert proxy_for(url, setting) == proxy


def test_only_what_the_endpoint_has_not_counted_yet_is_reserved_by_the_byte():
    old, new = ({"role": "user", "content": letter * 4000} for letter in "ab")
    first, size = Prompt.of({"messages": [old]}), len(to_json(new))

    def most(*messages):
        return ceiling(Prompt.of({"messages": list(messages)}), Counted(first, 1000)) - TEMPLATE_TOKENS

    assert (most(new), most(old), most(old, new), most(old, old)) == (size, 1000, 1000 + size, 1000 + size)


def test_an_impossible_bill_is_shown_and_stops_its_soul_but_not_the_fleet(spending, model):
    model.play(Say("Yes.", usage={"prompt_tokens": 10**8, "cost": 10**6}))
    host, spending.limits = Host(model.url), Limits(Amount(30_000, 1), Amount(100_000, 5))
    asyncio.run(ask(Model(host, spending, host, Mask())))
    spent = spending.by_soul()["sage"]
    assert (spent["tokens"] >= 10**8, spent["charged"], spent["charged_cost"]) == (True, 30_000, 1)
    assert "can cost" in host.warnings["usage"] and spending.room("scribe") == 30_000


@pytest.mark.parametrize("earlier", ["2026-01-09", "2026-01-03", "1970-01-01"])
def test_a_clock_that_steps_back_and_is_put_right_refunds_nothing(spending, earlier):
    spending.spend(10_000)
    assert spending.room_on(earlier) == 20_000
    spending.spend(5000)
    assert (spending.room_on("2026-01-10"), spending.room_on("2026-01-11")) == (15_000, 30_000)


def test_a_clock_that_was_years_ahead_holds_a_budget_only_until_the_next_midnight(spending):
    spending.room_on("2036-01-01")
    spending.spend(30_000)
    assert (spending.room_on("2026-01-10"), spending.room_on("2026-01-11")) == (0, 30_000)


def test_a_clock_stepped_back_does_not_revive_a_retry_after(spending, model):
    model.play(Raw(503, headers={"retry-after": "0"}), "Here.")
    host = Host(model.url)

    async def scenario():
        capability = Model(host, spending, host, Mask())
        await ask(capability)
        host.wall -= 3600
        return await ask(capability)

    assert asyncio.run(scenario()) == "Here."


def test_a_query_in_the_url_stays_at_its_end(spending, model, monkeypatch):
    paths, host = [], Host(f"{model.url}?api-version=1")
    monkeypatch.setattr(model.RequestHandlerClass, "log_request", lambda handler, *_: paths.append(handler.path))
    asyncio.run(ask(Model(host, spending, host, Mask())))
    assert paths[-1] == "/v1/chat/completions?api-version=1"


@pytest.mark.parametrize(
    ("reported", "cost"),
    [
        ({"cost": 0}, 0),
        ({"cost": {"total_cost": 0.2}}, 0.05),
        ({"cost": -1}, 0.05),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": 0, "is_byok": True}, 0.05),
    ],
)
def test_a_bill_that_is_unreadable_or_only_a_fee_does_not_make_a_call_free(spending, model, reported, cost):
    model.play(Say("Yes.", usage={"prompt_tokens": 40, "completion_tokens": 10} | reported))
    host = Host(model.url, listing=Listing(model.url, prices=((Prices(1000, 1000),),) * 24))
    asyncio.run(ask(Model(host, spending, host, Mask())))
    assert spending.by_soul()["sage"]["charged_cost"] == pytest.approx(cost)


def test_a_second_fallback_is_reached_when_both_models_before_it_fail_slowly(spending, model):
    class Slow(Host):
        passed = 0

        def steady(self):
            return self.passed

        async def endpoints(self, soul):
            return [replace(self.endpoint, name=name) for name in ("first", "second", "third")]

    def script(request):
        host.passed += 300
        return "Here." if request["model"] == "third" else Raw(404)

    async def scenario():
        capability = Model(host, spending, host, Mask())
        result = {"reshape": await capability.shape("sage")}
        for _ in range(3):
            shaped = {"model": result["reshape"]["id"], "body": {"messages": [{"role": "user", "content": "Hi."}]}}
            result = await capability.model_complete(Call(Run(1, "sage", "thread"), True), Completion(shaped=shaped))
        return result

    host, model.script = Slow(model.url), script
    assert asyncio.run(scenario())["message"]["content"] == "Here."


@pytest.mark.parametrize(
    "said", ["Your organization must be verified to stream this model.", "Streaming is not supported"]
)
def test_a_server_that_refuses_to_stream_is_asked_for_whole_replies(spending, model, said):
    whole = Raw(200, to_json({"choices": [{"message": {"content": "Whole."}}]}))
    model.script = lambda request: Raw(400, said) if request.keys() & {"stream", "stream_options"} else whole
    host = Host(model.url)
    assert asyncio.run(ask(Model(host, spending, host, Mask()))) == "Whole."


def test_a_refusal_that_quotes_the_request_costs_it_neither_its_limit_nor_its_later_fields(spending, model):
    model.script = lambda request: Raw(400, f"Invalid: {to_json(request)}") if request.last == "Bad." else "Fine."
    host = Host(model.url)

    async def scenario():
        capability = Model(host, spending, host, Mask())
        with pytest.raises(ZooError, match="refused the request"):
            await ask(capability, "Bad.")
        await ask(capability)

    asyncio.run(scenario())
    assert all(request.keys() & {"max_tokens", "max_completion_tokens"} for request in model.requests)
    assert model.requests[-1].keys() == model.requests[0].keys()


@pytest.mark.parametrize("row", ["| cell" + " " * 90 + "|\n", "-" * 80 + "\n", "A" * 90 + "\n"])
def test_padding_and_rules_that_take_few_tokens_are_no_truncation(spending, model, row):
    model.play(Say("Read.", usage={"prompt_tokens": 1500, "completion_tokens": 2}))
    host = Host(model.url)
    assert (asyncio.run(ask(Model(host, spending, host, Mask()), row * 250)), host.warnings) == ("Read.", {})


def test_a_local_server_that_states_its_window_and_truncates_is_noticed_in_any_api(spending, model, monkeypatch):
    message = {"type": "message", "content": [{"type": "text", "text": "Garbled."}], "stop_reason": "end_turn"}
    model.play(Raw(200, to_json(message | {"usage": {"input_tokens": 4096}})))
    host, spending.limits = Host(model.url, listing=Listing(model.url, "messages")), Limits(*[Amount(10**6, 5)] * 2)
    text = "Some plain words. " * 2000
    assert asyncio.run(ask(Model(host, spending, host, Mask()), text)) == "Garbled."
    monkeypatch.setattr("bridges.model.window.probe", AsyncMock(return_value=4096))
    with pytest.raises(ZooError, match="read only 4,096"):
        asyncio.run(ask(Model(host, spending, host, Mask()), text))


def test_a_hosted_model_that_was_seen_to_reason_with_no_opening_tag_shows_no_more_of_it(spending, model):
    pieces = ({"choices": [{"delta": {"content": text}}]} for text in ("Let me see.", "</think>", "Seven."))
    model.play(Raw(200, "".join(f"data: {to_json(piece)}\n\n" for piece in pieces) + "data: [DONE]\n\n"))
    host, shown = Host(model.url, listing=Listing(model.url, provider="nvidia")), []
    host.streamed = lambda run, text: shown.append(text)

    async def scenario():
        capability = Model(host, spending, host, Mask())
        await ask(capability)
        shown.clear()
        await ask(capability)

    asyncio.run(scenario())
    assert "".join(shown) == "Seven."


@pytest.mark.parametrize("reply", [Say("word " * 2000), Say(calls=[("f", {})] * 33), Raw(200, "x" * (3 << 20))])
def test_a_model_that_runs_wild_is_no_failure_of_the_souls_own(spending, model, reply):
    model.play(reply)
    host = Host(model.url)
    with pytest.raises(Unavailable, match=r"far past|tool calls at once|size limit"):
        asyncio.run(ask(Model(host, spending, host, Mask())))
