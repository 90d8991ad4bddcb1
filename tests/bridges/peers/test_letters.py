import os
import random
from pathlib import Path

import pytest

from bridges.peers import frames, letters
from bridges.peers.envelope import enclose, open_envelope
from bridges.peers.letters import Letter, Letters
from bus.signal import sign_signal
from identities.keys import Key
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Busy, Denied, ZooError

HERE, THERE = Key.generate(), Key.generate()


def store(folder: Path, name):
    return Letters(Database(folder / name), Clock())


@pytest.mark.parametrize("seed", range(5))
def test_each_letter_is_handled_once_and_in_order_on_a_lossy_transport(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(letters, "BATCH", 5)
    chance, sender, receiver = random.Random(seed), store(tmp_path, "a"), store(tmp_path, "b")
    out, back, handled, refused, posted = [], [], [], [], 0

    def handle(body):
        if chance.random() < 0.1:
            raise Busy("full")
        handled.append(body["n"])
        if body["n"] % 10 == 0:
            raise Denied("no tens")

    while posted < 60 or sender.waiting():
        if posted < 60:
            sender.enqueue("b", str(posted), {"n": posted})
            posted += 1
        out += [sender.oldest("b")] * chance.choice((0, 1, 2))
        if out:
            back += [receiver.receive("a", out.pop(chance.randrange(len(out))), handle)] * chance.choice((0, 1, 2))
        if back:
            sender.settle("b", back.pop(chance.randrange(len(back))), lambda *refusal: refused.append(refusal))
    assert handled == list(range(60))
    assert refused == [(str(n), "no tens") for n in range(0, 60, 10)]


def test_a_letter_too_old_to_be_remembered_is_refused(tmp_path):
    verdicts = store(tmp_path, "b").receive("a", [Letter("old", 1, {})], pytest.fail)
    assert "clocks" in verdicts["old"]


def test_a_month_of_letters_is_remembered_and_no_more(tmp_path, monkeypatch):
    receiver, handled = Letters(db := Database(tmp_path / "b"), Clock()), []
    daily = [Letter(str(day), day * 86400, {}) for day in range(60)]
    for day, letter in enumerate(daily):
        monkeypatch.setattr(Clock, "now", lambda _, now=letter.written: now)
        receiver.prune()
        receiver.receive("a", daily[: day + 1], handled.append)
    assert (len(handled), db.value("SELECT count(*) FROM letters_seen")) == (60, 31)


def test_the_queue_is_bounded_but_a_response_is_never_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(letters, "MAX_WAITING", 1)
    sender = store(tmp_path, "a")
    sender.enqueue("b", "1", {})
    with pytest.raises(Busy):
        sender.enqueue("b", "2", {})
    sender.enqueue("b", "3", {}, refusable=False)
    assert [letter.id for letter in sender.oldest("b")] == ["1", "3"]


def test_a_frame_survives_cutting_and_opens_only_for_its_receiver():
    sent = [Letter("1", 5, {"noise": os.urandom(2000).hex()})]
    pieces, joiner = frames.cut(frames.sign_frame(HERE, THERE.public, sent, {"0": ""}, 5), 500), frames.Joiner()
    *partial, event = map(joiner.add, [pieces[-1], *reversed(pieces)])
    assert set(partial) == {None}
    assert frames.parse_frame(event, THERE.public) == (HERE.public, sent, {"0": ""}, 5)
    with pytest.raises(Denied):
        frames.parse_frame(event, HERE.public)


@pytest.mark.parametrize("piece", ["hi", f"zoo-link {'0' * 16} 2/1 AAAA", f"zoo-link {'0' * 16} 1/1 AAAA"])
def test_a_bad_piece_is_an_error(piece):
    with pytest.raises(ZooError):
        frames.Joiner().add(piece)


def test_an_envelope_gives_no_authority_but_the_peers():
    envelope = enclose(sign_signal(HERE, "alert", "operator", "sage@there", {"text": "Hi."}, 5))["signal"]
    envelope["thread"] = "t"
    opened = open_envelope("here", envelope | {"principal": "operator", "origin": ""})
    assert (opened.sender, opened.to, opened.principal, opened.origin) == ("operator@here", "sage", "@here", "@here")
    for change in ({"hops": -1}, {"thread": "../x"}, {"event": None}, {"event": envelope["event"] | {"content": "{}"}}):
        with pytest.raises(ZooError):
            open_envelope("here", envelope | change)
