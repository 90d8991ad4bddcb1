import json
import random
from itertools import permutations

import pytest

from bridges.kapnet import braid, gossip
from bridges.kapnet.braid import Braid
from bridges.kapnet.gossip import GossipState
from bridges.kapnet.items import KNOT, mine, parse_item, sign_txxm
from identities.keys import Key
from identities.nostr.events import sign_event
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Busy, ZooError

KEY = Key(bytes([7]) * 32)


class Node:
    def __init__(self, path):
        self.db = Database(path)
        self.braid = Braid(self.db, Clock())
        self.gossip = GossipState(self.db, self.braid)

    def write(self, text):
        self.braid.add(parse_item(sign_txxm(KEY, "note", text, self.braid.tips(16), 1)))


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "braid.db")


def txxm(text, *parents):
    return parse_item(sign_txxm(KEY, "note", text, [parent.id for parent in parents], 1))


def knot(*tips, bits=8, on=None, date=1):
    tags = mine(KEY.public, [tip.id for tip in tips], on and on.id, bits, date)
    return parse_item(sign_event(KEY, KNOT, "", tags, date))


def test_orphans_wait_on_the_disk_until_their_parents_come(node, tmp_path):
    root = txxm("root")
    left, right = txxm("left", root), txxm("right", root)
    join = txxm("join", left, right)
    assert [node.braid.add(item) for item in (knot(join), join, left, right)] == ["orphan"] * 4
    reopened = Node(tmp_path / "braid.db").braid
    assert [reopened.add(root), reopened.add(root)] == ["accepted", "known"]
    assert (reopened.tips(), reopened.count_orphans(), reopened.best_knot().txxms) == ([join.id], 0, 4)


def test_orphans_are_bounded(node, monkeypatch):
    monkeypatch.setattr(braid, "MAX_ORPHANS", 1)
    node.braid.add(txxm("a", txxm("absent")))
    with pytest.raises(Busy):
        node.braid.add(txxm("b", txxm("absent")))


def test_a_full_braid_refuses_what_is_new_and_keeps_what_it_has(node, monkeypatch):
    node.braid.add(first := txxm("first"))
    monkeypatch.setattr(braid, "MAX_BYTES", 200_000)
    with pytest.raises(ZooError, match="the braid is full"):
        for _ in range(20):
            node.write("x" * 16_000)
    assert node.braid.add(first) == "known" and 1 < node.braid.count_txxms() < 14


def test_work_wins_then_txxms_then_the_lowest_id(node):
    one = txxm("one")
    two = txxm("two", one)
    twins = sorted((knot(two, date=date) for date in (1, 2)), key=lambda item: item.id)
    small = next(item for date in range(999) if (item := knot(one, date=date)).id < twins[0].id)
    heavy = knot(one, bits=9)
    for item in (one, two):
        node.braid.add(item)
    for challenger in (small, twins[1], twins[0], heavy, knot(two, on=heavy)):
        node.braid.add(challenger)
        assert node.braid.best_knot().id == challenger.id
    assert node.braid.best_knot()[1:] == (512 + 256, 2, 2)


def test_the_order_of_arrival_does_not_matter(tmp_path):
    items, chance = [txxm("root")], random.Random(1)
    for n in range(30):
        items.append(txxm(n, *chance.sample(items, min(len(items), 2))))
    items += [knot(*chance.sample(items, 2)) for _ in range(5)]
    outcomes = set()
    for n in range(4):
        woven = Node(tmp_path / f"{n}.db").braid
        for item in chance.sample(items, len(items)):
            woven.add(item)
        outcomes.add((woven.head, woven.best_knot(), frozenset(woven.tips())))
    assert len(outcomes) == 1 and outcomes.pop()[0].seq == 36


def test_what_is_forged_or_unproved_is_refused():
    good = txxm("good")
    lazy = sign_event(KEY, KNOT, "", [["e", good.id], ["nonce", "0", "20"]], 1)
    twice = sign_event(KEY, 7430, "{}", [["t", "note"], ["e", good.id], ["e", good.id]], 1)
    for event in (good.event | {"content": "1"}, lazy, twice, sign_event(KEY, 1, "{}", [["t", "note"]], 1)):
        with pytest.raises(ZooError):
            parse_item(event)
    with pytest.raises(ZooError, match="bytes"):
        txxm("x" * 20_000)


def test_a_peer_that_missed_the_last_word_is_owed_it(tmp_path):
    a, b = Node(tmp_path / "a"), Node(tmp_path / "b")
    for node in (a, b):
        node.write("the same")
    a.gossip.absorb("b", b.gossip.compose("a").message)
    assert a.gossip.compose("b").doubted
    b.gossip.absorb("a", a.gossip.compose("b").message)
    assert b.gossip.compose("a").agrees and not b.gossip.compose("a").doubted


def converge(nodes, chance, routes):
    """Gossip with losses, repeats and delays."""
    flying = []
    for _ in range(3000):
        if len({node.braid.head.digest for node in nodes.values()}) == 1:
            return
        here, there = chance.choice(routes)
        message = json.dumps(nodes[here].gossip.compose(there).message)
        flying += [(here, there, message)] * chance.choice((0, 1, 2))
        if flying:
            here, there, message = flying.pop(chance.randrange(len(flying)))
            nodes[there].gossip.absorb(here, json.loads(message))
    pytest.fail("the braids did not converge")


@pytest.mark.parametrize("routes", [list(permutations("abc", 2)), ["ab", "ba", "bc", "cb"]], ids=["mesh", "line"])
def test_gossip_converges_even_after_a_restore_or_a_wipe(tmp_path, monkeypatch, routes):
    monkeypatch.setattr(gossip, "PAGE_BYTES", 3000)
    nodes, chance = {name: Node(tmp_path / name) for name in "abc"}, random.Random(2)
    nodes["a"].write("early")
    nodes["a"].db.run("VACUUM INTO ?", str(tmp_path / "backup"))
    for n in range(45):
        nodes[chance.choice("abc")].write(n)
    converge(nodes, chance, routes)
    nodes["a"], nodes["c"] = Node(tmp_path / "backup"), Node(tmp_path / "wiped")
    for n in range(50):  # Its log grows past the place where the others had stopped reading the old one.
        nodes["a"].write(f"again {n}")
    converge(nodes, chance, routes)
    assert nodes["c"].braid.count_txxms() == 96
