"""The model capability in this process, with a real database and the scripted server."""

import asyncio

import pytest

from bridges.declare import Call, Run, Share
from bridges.model.capability import Completion, Model
from bridges.model.spending import Limits, Spending
from bridges.model.upstream import Endpoint
from bus.clock import Clock
from bus.database import Database
from identities.errors import Denied
from identities.secrets import Mask
from tests.support.model import Raw


@pytest.fixture
def spending(tmp_path):
    db = Database(tmp_path / "zoo.db")
    yield Spending(db, lambda: "2026-01-01", lambda soul: Limits(soul=10_000, fleet=50_000), lambda soul, why: None)
    db.close()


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


async def ask(capability):
    args = Completion(messages=[{"role": "user", "content": "Hello."}])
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
