import asyncio

import pytest

from bridges.ocapn.patterns import NonceRegistry, facet, revocable, sealers
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Broken, Cell, Promise, Vat, methods
from tests.support.captp import drain, in_loop, outcome, still_vat, why


@pytest.fixture
def vat():
    return still_vat()


def fail():
    raise Broken("no")


def counter(become, count=0):
    def add(then=lambda: None):
        become(counter(become, count + 1))
        then()

    return methods({"get": lambda: count, "add": add})


ADD, GET = Symbol("add"), Symbol("get")


@pytest.mark.parametrize("commits", [True, False])
def test_a_turn_commits_or_rolls_back_as_a_whole(vat, commits):
    cell, heard, promise, count = Cell("old"), [], Promise(vat), vat.construct(counter)
    other_vat, registry, numbers = still_vat(), NonceRegistry(), []

    def turn():
        cell.set("between")
        cell.set("new")
        count.call(ADD)
        vat.spawn(heard.append).send("near")
        other_vat.spawn(heard.append).send_only("in another vat")
        promise.settle(True, 1)
        numbers.append(registry.register(count))
        return "done" if commits else fail()

    assert outcome(vat.spawn(turn).send()) == ((True, "done") if commits else (False, "no"))
    drain(other_vat)
    state = cell.get(), count.call(GET), heard, outcome(promise), registry.locate(numbers[0])
    assert state == (
        ("new", 1, ["near", "in another vat"], (True, 1), count) if commits else ("old", 0, [], None, None)
    )


def test_an_error_caught_inside_a_turn_undoes_nothing(vat):
    count = vat.construct(counter)

    def turn():
        with pytest.raises(Broken):
            count.call(ADD, fail)

    assert outcome(vat.spawn(turn).send()) == (True, None)
    assert count.call(GET) == 1


def test_a_handler_is_a_turn_too(vat):
    count = vat.construct(counter)
    broken = count.send(GET).on(lambda _: count.call(ADD, fail))
    assert outcome(broken.on(lambda _: "unreached").on(broken=lambda reason: reason + "!")) == (True, "no!")
    assert count.call(GET) == 0


def test_a_bug_breaks_the_call_and_keeps_its_detail_at_home(vat, caplog):
    assert why(vat.spawn(lambda: {}["the password"]).send()) == "internal error"
    assert "the password" in caplog.text


def test_the_first_settlement_wins(vat):
    first, second = Promise(vat), Promise(vat)
    first.resolver().send(Symbol("fulfill"), second)
    first.resolver().send(Symbol("break"), "late")
    assert outcome(first) is None
    second.settle(True, 5)
    assert outcome(first) == (True, 5)
    assert "a resolver takes" in why(first.resolver().send(Symbol("maybe"), 1))


def test_promises_that_follow_each_other_break(vat):
    first, second = Promise(vat), Promise(vat)
    first.settle(True, second)
    second.settle(True, first)
    assert "itself" in why(first)


def test_messages_keep_their_order_across_a_resolution(vat):
    heard, promise = [], Promise(vat)
    target = vat.spawn(heard.append)
    promise.send(1)
    promise.settle(True, target)
    promise.send(2)
    target.send(3)
    drain(vat)
    assert heard == [1, 2, 3]


def test_a_long_pipeline_breaks_to_its_end(vat):
    end = start = Promise(vat)
    for _ in range(3000):
        end = end.send()
    start.settle(False, "no")
    assert outcome(end) == (False, "no")
    assert "takes no messages" in why(vat.spawn(lambda: 5).send().send())


def test_methods_refuse_what_the_table_lacks(vat):
    count = vat.construct(counter)
    assert [why(count.send(*message)) for message in ([], ["get"], [Symbol("__class__")])] == ["no such method"] * 3
    assert "wrong number" in why(count.send(GET, 1))


def test_a_facet_passes_only_its_methods_and_cannot_be_widened(vat):
    reader = facet(vat.construct(counter), "get")
    assert outcome(reader.send(GET)) == (True, 0)
    for refused in (reader.send(ADD), reader.send("get"), facet(reader, "add").send(ADD)):
        assert why(refused) == "this facet allows only: get"


def test_revoking_stops_later_calls_only(vat):
    forwarder, revoke = revocable(vat.construct(counter))
    before, _, after = forwarder.send(GET), revoke.send(), facet(forwarder, "get").send(GET)
    assert outcome(before) == (True, 0)
    assert "revoked" in why(after)


def test_only_its_own_unsealer_opens_a_box(vat):
    ours, theirs = sealers(vat), sealers(vat)
    box = ours.seal.call("lunch")
    assert (ours.unseal.call(box), ours.is_sealed.call(box), theirs.is_sealed.call(box)) == ("lunch", True, False)
    assert "not sealed by" in why(theirs.unseal.send(box))
    assert "not sealed by" in why(ours.unseal.send([]))
    assert why(box.send(GET)) == "no such method"


def test_an_object_keeps_its_swiss_number(vat):
    registry, one, two = NonceRegistry(), vat.spawn(print), vat.spawn(print)
    swiss = registry.register(one)
    assert len(swiss) == 32
    assert registry.register(one) == swiss != registry.register(two)
    assert (registry.locate(swiss), registry.locate(swiss[:-1])) == (one, None)


@in_loop
async def test_io_starts_only_if_its_turn_commits():
    vat, done = Vat(), []

    async def work(name):
        done.append(name)
        return name

    with pytest.raises(Broken):
        await vat.spawn(lambda: (vat.adopt(work("rolled back")), fail())).send()
    assert await vat.spawn(work).send("committed") == "committed"
    assert done == ["committed"]


@in_loop
async def test_endless_chatter_leaves_the_loop_its_turn():
    vat, turns = Vat(), []
    chatter = vat.spawn(lambda: turns.append(chatter.send_only()))
    chatter.send_only()
    for _ in range(3):
        await asyncio.sleep(0)
    assert len(turns) > 1000
