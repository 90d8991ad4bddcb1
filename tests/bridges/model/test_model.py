"""The model capability in this process, with a real database and the scripted server."""

import asyncio
from contextlib import closing

import pytest

from bridges.declare import Call, Run, Share
from bridges.model.capability import Completion, Model
from bridges.model.ceiling import TEMPLATE_TOKENS, Counted, Prompt, ceiling
from bridges.model.spending import Limits, Spending
from bridges.model.upstream import Endpoint
from bus.clock import Clock
from bus.database import Database
from identities.errors import Denied, ZooError
from identities.secrets import Mask
from identities.text import to_json
from tests.support.model import Raw, Say


@pytest.fixture
def spending(tmp_path):
    db = Database(tmp_path / "zoo.db")
    yield Spending(db, lambda: "2026-01-01", lambda soul: Limits(soul=10_000, fleet=50_000), lambda soul, why: None)
    db.close()


class Books(Spending):
    """With a budget that is not small, and a calendar that a test sets."""

    def __init__(self, db):
        self.today, self.overruns = "2026-01-10", []
        limits = Limits(soul=30_000, fleet=100_000)
        super().__init__(
            db, lambda: self.today, lambda _: limits, lambda *_: None, lambda *told: self.overruns.append(told)
        )

    def room_on(self, today):
        self.today = today
        return self.room("sage", 0)


@pytest.fixture
def books(tmp_path):
    with closing(Database(tmp_path / "zoo.db")) as db:
        yield Books(db)


class Host(Clock):
    wall = 100_000

    def __init__(self, url):
        super().__init__()
        self.url = url

    def now(self):
        return self.wall

    def endpoint(self, soul):
        return Endpoint(self.url, "scripted", 100, 30)

    def rotate(self, endpoint, refusal):
        return False

    def cost(self, *_):
        return 0

    def streamed(self, run, text):
        pass


async def ask(capability, text="Hello."):
    args = Completion(messages=[{"role": "user", "content": text}])
    return (await capability.model_complete(Call(Run(1, "sage", "thread"), True), args))["message"]["content"]


def test_a_reply_that_was_shortened_to_fit_costs_only_what_it_used(spending):
    share = Share(8000)
    held = spending.reserve("sage", 400, 1_000_000, (share,))
    assert (held.reply, spending.room("sage"), spending.room("scribe")) == (7600, 2000, 10_000)
    spending.settle(held, 420, 420, 0)
    assert (share.left, spending.room("sage")) == (7580, 9580)


def test_a_reservation_that_is_never_settled_stays_spent(spending):
    spending.reserve("sage", 400, 10_000)
    with pytest.raises(Denied, match="budget"):
        spending.reserve("sage", 1, 100)


def test_a_prompt_that_costs_a_token_a_byte_cannot_pass_the_budget(books, model):
    model.script = lambda request: Say("Yes.", usage={"prompt_tokens": len(to_json(request["messages"]))})
    host = Host(model.url)

    async def scenario():
        capability = Model(host, books, host, Mask())
        for letter in "abcd":
            await ask(capability, letter * 8000)

    with pytest.raises(Denied, match="over budget"):
        asyncio.run(scenario())
    assert 24_000 < books.by_soul()["sage"]["tokens"] <= 30_000
    assert books.overruns == []


def test_a_call_that_is_cut_off_before_its_bill_is_charged_the_most_that_it_can_cost(books, model):
    model.play(Say("Half", then="cut"))
    host = Host(model.url)
    with pytest.raises(ZooError, match="cut"):
        asyncio.run(ask(Model(host, books, host, Mask()), "a" * 9000))
    assert 9000 + TEMPLATE_TOKENS < books.by_soul()["sage"]["charged"] < 9600


def test_only_what_the_endpoint_has_not_counted_yet_is_reserved_by_the_byte():
    old, new = ({"role": "user", "content": letter * 4000} for letter in "ab")
    first, size = Prompt.of({"messages": [old]}), len(to_json(new))

    def most(*messages):
        return ceiling(Prompt.of({"messages": messages}), Counted(first, 1000)) - TEMPLATE_TOKENS

    assert (most(new), most(old), most(old, new), most(old, old)) == (size, 1000, 1000 + size, 1000 + size)


def test_an_impossible_bill_is_shown_and_stops_its_soul_but_not_the_fleet(books):
    books.settle(books.reserve("sage", 400, 100, most=1200), 10**8, 10**8, 0)
    assert (books.by_soul()["sage"]["tokens"], books.room("sage", 0), books.room("scribe")) == (10**8, 0, 30_000)
    assert [(soul, "can cost 1,300" in text) for soul, text in books.overruns] == [("sage", True)]


@pytest.mark.parametrize("earlier", ["2026-01-09", "2026-01-03", "1970-01-01"])
def test_a_clock_that_steps_back_and_is_put_right_refunds_nothing(books, earlier):
    books.reserve("sage", 10_000, 0)
    assert books.room_on(earlier) == 20_000
    books.reserve("sage", 5000, 0)
    assert (books.room_on("2026-01-10"), books.room_on("2026-01-11")) == (15_000, 30_000)


def test_a_clock_that_was_years_ahead_holds_a_budget_only_until_the_next_midnight(books):
    books.room_on("2036-01-01")
    books.reserve("sage", 30_000, 0)
    assert (books.room_on("2026-01-10"), books.room_on("2026-01-11")) == (0, 30_000)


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
    assert paths == ["/v1/chat/completions?api-version=1"]
