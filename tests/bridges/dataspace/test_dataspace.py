import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.dataspace.capability import Named, Observing, Search
from bridges.dataspace.service import DataspaceService
from bridges.dataspace.space import MAX_HELD, Dataspace, Facet, matches
from bridges.declare import Call
from bridges.host.events import Events
from bridges.run import Run
from bus.labels import NONE
from zoolib.database import Database
from zoolib.errors import Busy, Denied, ZooError

TODO = {"kind": "todo"}


@given(st.lists(st.tuples(st.sampled_from(["add", "retract", "end"]), st.integers(0, 2), st.integers(0, 2))))
def test_an_observer_hears_of_first_assertions_and_last_retractions(steps):
    space, held, seen = Dataspace(), [], set()

    def hear(has_come, fact):
        assert (fact["n"] in seen) != has_come
        seen.symmetric_difference_update([fact["n"]])

    held.append((0, 0, space.add(0, {"n": 0})))
    space.observe("observer", lambda fact: True, hear)
    for step, owner, n in steps:
        if step == "add":
            held.append((owner, n, space.add(owner, {"n": n})))
        elif step == "end":
            space.end(owner)
            held = [each for each in held if each[0] != owner]
        elif held:
            handle = held.pop(n % len(held))[2]
            handle.retract(), handle.retract()
        assert seen == {n for _, n, _ in held} == {fact["n"] for fact in space.facts()}


def test_publishing_tells_only_the_difference():
    space, heard = Dataspace(), []
    space.publish("prime", [{"n": 1}, {"n": 2}])
    space.observe("observer", lambda fact: True, lambda has_come, fact: heard.append((has_come, fact["n"])))
    space.publish("prime", [{"n": 2}, {"n": 3}])
    assert heard == [(True, 1), (True, 2), (False, 1), (True, 3)]


def test_patterns():
    assert matches({"a": "*", "b": {"c": 1}}, {"a": None, "b": {"c": 1, "d": 2}, "e": 3})
    assert not matches({"a": "*"}, {}) and not matches({"a": 1}, {"a": True}) and not matches({"a": {}}, {"a": 1})
    assert Observing.narrows({"observe": [TODO | {"by": "sage"}]}, {"observe": [TODO]})
    for wider in ({"observe": [{}]}, {"observe": [{"kind": "*"}]}, {"assert": [TODO]}):
        assert not Observing.narrows(wider, {"observe": [TODO]})


def test_a_facet_keeps_to_its_patterns_and_its_bounds():
    space = Dataspace()
    space.add("prime", {"kind": "secret"})
    facet = Facet(space, "sage", [TODO], [TODO])
    facet.add("sage", TODO | {"by": "prime"})
    assert facet.query({}) == [TODO | {"by": "sage"}] and facet.query({"kind": "secret"}) == []
    with pytest.raises(Denied):
        facet.narrowed({"urgent": True}).add("sage", TODO)
    with pytest.raises(ZooError, match="bytes"):
        facet.add("sage", TODO | {"text": "x" * 5000})
    with pytest.raises(Busy):
        for n in range(MAX_HELD):
            facet.add("sage", TODO | {"n": n})


@pytest.mark.parametrize("soul", ["sage", "space", "durable"])
def test_only_its_passing_facts_end_with_a_soul_whatever_its_name(tmp_path, soul):
    pids, events, db = {soul: 1}, Events(), Database(tmp_path / "zoo.db")
    service = DataspaceService(
        roster=None,
        db=db,
        clock=None,
        events=events,
        grants=SimpleNamespace(listeners=[]),
        router=None,
        souls=SimpleNamespace(pid_of=pids.get),
        flow=None,
    )
    service.keep(lasting := TODO | {"by": "scribe"}, NONE, durable=True)
    service.keep(TODO | {"by": soul}, NONE, durable=False)
    pids.clear()
    events.changed.publish(None)
    db.close()
    assert service.space.facts() == [lasting]


def test_a_held_fact_and_an_observation_end_with_their_calls():
    space, heard = Dataspace(), []
    host = SimpleNamespace(
        facet=lambda author, _: Facet(space, author, [TODO], [TODO]),
        refresh=lambda: asyncio.sleep(0),
        keep_fresh=lambda: None,
        labels_for=lambda reader, facts: space.labels_of(facts),
    )
    call, capability = Call(Run(1, "sage", ""), {}, heard.append), Observing(host, lambda call, cap, method: call.scope)

    async def play():
        holding = asyncio.create_task(capability.fact_hold(call, Named(fact=TODO)))
        observing = asyncio.create_task(capability.fact_observe(call, Search()))
        while not heard:
            await asyncio.sleep(0)
        for task in (holding, observing):
            task.cancel()
            await asyncio.wait([task])

    asyncio.run(play())
    assert heard == [{"added": TODO | {"by": "sage"}}, {"removed": TODO | {"by": "sage"}}]
    assert not space.is_observed
