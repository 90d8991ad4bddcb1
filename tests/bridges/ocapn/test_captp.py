import gc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.ocapn.conformance import CAR_FACTORY_BUILDER, ECHO, GREETER, PROMISE_MAKER
from bridges.ocapn.handshake import SigningKey, hello
from bridges.ocapn.limits import Limits
from bridges.ocapn.locators import Peer
from bridges.ocapn.syrup import Record, Symbol, decode, record
from bridges.ocapn.vat import Promise
from tests.fuzz import captp as fuzz
from tests.support.captp import HELLO, ByHand, Pair, drain, outcome, still_vat, why

FULFILL, BREAK = Symbol("fulfill"), Symbol("break")
SMALL = Limits(table=8, pending_calls=4, held_bytes=5000, message_bytes=3000)


def export(at):
    return record("desc:export", at)


def answer(at):
    return record("desc:answer", at)


def theirs(at):
    return record("desc:import-object", at)


def test_a_pipeline_leaves_before_any_reply():
    pair = Pair()
    noise = pair.client.fetch(CAR_FACTORY_BUILDER).send().send([Symbol("red"), Symbol("zoomracer")]).send()
    assert [decode(message).fields[0] for message in pair.up] == [export(0), answer(0), answer(1), answer(2)]
    assert pair.result(noise) == "Vroom! I am a red zoomracer car!"
    assert pair.outcome(pair.client.fetch(CAR_FACTORY_BUILDER).send().send([1]).send())[1][1].startswith("a car needs")


def test_references_keep_their_identity_at_any_depth():
    pair = Pair()
    echo, mine = pair.result(pair.client.fetch(ECHO)), pair.client.vat.spawn(print)
    sent = [{"k": [mine]}, record("tag", echo), frozenset({mine}), None]
    assert pair.result(echo.send(*sent)) == sent


def test_a_promise_of_the_peers_is_listened_to_and_pipelined_on():
    pair = Pair()
    promise, resolver = pair.result(pair.client.fetch(PROMISE_MAKER).send())
    reply = promise.send("early")
    assert pair.outcome(promise) is None
    resolver.send_only(FULFILL, pair.client.vat.spawn(str.upper))
    assert pair.result(reply) == "EARLY"


def test_a_long_pipeline_is_passed_on_without_recursion():
    pair = Pair(Limits(pending_calls=5000))
    end = start = Promise(pair.client.vat)
    for _ in range(600):
        end = end.send()
    start.settle(True, far := pair.serve(lambda: pair.served[b"it"]))
    assert pair.result(end) is far


def test_a_failed_turn_sends_nothing_to_the_peer():
    pair = Pair()
    far = pair.serve(print)
    assert why(pair.client.vat.spawn(lambda: [far.send(), far.send_only(), 1 / 0]).send()) == "internal error"
    assert not pair.up


@pytest.mark.parametrize(
    "bad",
    [object(), "\ud800", "x" * 3001, export(0), 10**2000],
    ids=["object", "surrogate", "size", "forged", "digits"],
)
def test_what_cannot_be_sent_breaks_one_call_and_leaks_nothing(bad):
    pair = Pair(SMALL)
    far = pair.serve(lambda *args: args or [pair.server.vat.spawn(print), bad])
    assert not pair.outcome(far.send(pair.client.vat.spawn(print), bad))[0]
    assert not pair.outcome(far.send())[0]
    pair.collect()
    assert (len(pair.client.exports), len(pair.server.exports), pair.result(far.send(1))) == (0, 1, [1])


def test_a_lost_link_breaks_calls_and_tells_each_watcher_once():
    pair, told = Pair(), []
    far = pair.serve(lambda: Promise(pair.server.vat))
    waiting = far.send()
    far.on_sever(told.append)
    far.on_sever(lambda reason: told.append("cancelled"))()
    pair.client.fetch(ECHO).on_sever(lambda reason: told.append("by a promise"))
    pair.settle()
    pair.server.abort("bye")
    pair.settle()
    far.on_sever(lambda reason: told.append("late"))
    assert why(waiting) == why(far.send()) == "the connection ended: bye"
    assert sorted(told) == ["by a promise", "bye", "late"]


def test_a_reference_in_flight_survives_its_release():
    pair, kept = Pair(), []
    far, mine = pair.serve(lambda ref, keep: kept.append(ref) if keep else None), pair.client.vat.spawn(lambda: 7)
    pair.result(far.send(mine, False))
    far.send_only(mine, True)
    pair.server.collect()
    pair.step(upward=False)
    pair.collect()
    reply = kept[0].send()
    assert pair.result(reply) == 7


steps = st.tuples(
    st.sampled_from(["echo", "greet", "promise", "resolve", "call", "mine", "drop", "collect", "up", "down"]),
    st.integers(0, 9),
    st.integers(0, 9),
)


@given(st.lists(steps, max_size=40))
def test_whatever_the_interleaving_every_call_settles_and_every_table_empties(script):
    pair = Pair()
    client, held, calls, made = pair.client, [], [], []

    def play(step, one, other):
        match step:
            case "echo" | "greet":
                calls.append(client.fetch(ECHO if step == "echo" else GREETER).send(one))
            case "promise":
                made.append(client.fetch(PROMISE_MAKER).send())
                held.append(made[-1].on(lambda both: both[0]))
            case "resolve" if made:
                value = client.fetch(ECHO) if isinstance(one, Promise) else one  # Never the promise itself.
                made[other % len(made)].on(lambda both: both[1].send_only(FULFILL, value))
            case "call":
                calls.append(one.send(one))
                held.append(calls[-1])
            case "mine":
                held.append(client.vat.spawn(lambda argument: argument))
            case "drop" if held:
                held.pop(other % len(held))
            case "collect":
                (client if other % 2 else pair.server).collect()
            case "up" | "down":
                for _ in range(other):
                    pair.step(step == "up")

    for step, one, other in script:
        play(step, held[one % len(held)] if held else client.fetch(ECHO), other)
    for promise in made:
        promise.on(lambda both: both[1].send_only(BREAK, "the end"))
    pair.settle()
    assert pair.server.ended is None
    assert all(outcome(call) is not None for call in calls)
    promise = None
    for table in (held, calls, made):
        table.clear()
    pair.collect()
    for side in (client, pair.server):
        assert (len(side.exports), len(side.answers), side.questions) == (0, 0, {})
        if side.answers.held_bytes:
            gc.collect()
        assert (side.answers.pending, side.answers.held_bytes) == (0, 0)


def test_a_message_that_circles_between_two_vats_meets_a_limit():
    pair = Pair(SMALL)
    both = pair.client.fetch(PROMISE_MAKER).send()
    circle = both.on(lambda made: made[0])
    pair.result(both)[1].send_only(FULFILL, circle)
    assert "calls are pending" in pair.outcome(circle.send())[1][1]


def test_large_results_are_released_at_once():
    pair = Pair(Limits(held_bytes=5 << 20))
    far = pair.serve(lambda: bytes(2 << 20))
    assert [len(pair.result(far.send())) for _ in range(6)] == [2 << 20] * 6


def test_garbage_in_a_cycle_is_reported_too():
    peer, asked = ByHand(lambda ref: (cycle := [ref]).append(cycle)), []
    peer.session.on_garbage = lambda: asked.append(True)
    peer.deliver(theirs(5))
    gc.collect()
    peer.session.collect()
    assert asked
    assert peer.heard == [record("op:gc-exports", [5], [1])]


def test_the_older_spellings_are_accepted():
    peer = ByHand()
    peer.say(record("op:deliver-only", export(1), []))
    peer.deliver("hi", at=0)
    peer.say(record("op:listen", answer(0), theirs(0)))
    peer.say(record("op:gc-answer", 0))
    peer.say(record("op:gc-export", 1, 1))
    assert peer.replies() == [[FULFILL, ["hi"]]]
    assert (peer.session.ended, len(peer.session.exports), len(peer.session.answers)) == (None, 0, 0)


def test_parts_of_a_future_value_can_be_selected():
    peer = ByHand()
    peer.deliver({"k": record("desc:tagged", Symbol("t"), 9)}, at=0)
    selections = [("op:index", 0, 0), ("op:get", 1, "k"), ("op:untag", 2, "t")]
    selections += [("op:index", 0, 1), ("op:get", 1, "z"), ("op:untag", 2, "z")]
    for at, (operation, of, key) in enumerate(selections, 1):
        peer.say(record(operation, answer(of), key, at))
        peer.say(record("op:listen", answer(at), theirs(at), False))
    assert peer.replies()[2] == [FULFILL, 9]
    assert [reply[1][1] for reply in peer.replies()[3:]] == ["no such item", "no such field", "no such tag"]


def never(*_):
    return Promise(still_vat())


@pytest.mark.parametrize(
    ("behaviour", "message", "reason"),
    [
        (never, lambda n: [export(1), [], False, False], "4 calls are pending"),
        (never, lambda n: [export(1), [bytes(2000)], False, False], "hold over 5,000 bytes"),
        (never, lambda n: [export(1), ["a" * 500 + "🦉"], False, False], "hold over 5,000 bytes"),
        (lambda: bytes(2000), lambda n: [export(1), [], n, False], "hold over 5,000 bytes"),
        (lambda: 1, lambda n: [export(1), [], n, False], "8 answers"),
        (lambda: still_vat().spawn(print), lambda n: [export(1), [], False, theirs(0)], "8 exports"),
        (never, lambda n: [export(1), [theirs(n) for n in range(9)], False, False], "8 imports"),
        (print, lambda n: [export(1), [], 0, False], "already in use"),
        (print, lambda n: [export(2), [], False, False], "export 2 does not exist"),
        (print, lambda n: [answer(0), [], False, False], "answer 0 does not exist"),
        (print, lambda n: [export(True), [], False, False], "whole number"),
        (print, lambda n: [theirs(1), [], False, False], "expected desc:export"),
        (print, lambda n: [export(1), [], False, export(1)], "expected desc:import"),
        (print, lambda n: [export(1), "args", False, False], "malformed"),
        (print, lambda n: [export(1), [record("desc:sig-envelope", export(1), 0)], False, False], "bad handoff"),
    ],
)
def test_a_peer_that_passes_a_limit_or_breaks_the_protocol_is_dropped(behaviour, message, reason):
    peer = ByHand(behaviour, SMALL)
    for n in range(12):
        peer.say(record("op:deliver", *message(n)))
    assert reason in peer.session.ended
    assert peer.heard[-1] == record("op:abort", peer.session.ended)
    assert len(peer.session.exports) == len(peer.session.answers) == 0


def test_a_peer_cannot_make_us_wait_for_promises_without_end():
    peer = ByHand(lambda promise: None, Limits(table=8))
    for n in range(12):
        peer.deliver(record("desc:import-promise", 1 + n % 2), record("desc:import-promise", n + 3))
    assert "more than 8" in peer.session.ended


@pytest.mark.parametrize("kept", [True, False])
@pytest.mark.parametrize("by", ["a promise", "a released answer"])
def test_a_value_that_a_pending_call_holds_by_way_of_a_promise_is_counted(by, kept):
    stalled = []

    def behaviour(argument):
        if argument == "large":
            return bytes(2000)
        stalled.append(argument if kept else None)
        return never()

    peer = ByHand(behaviour, Limits(held_bytes=8000))
    for n in range(6):
        if by == "a promise":
            peer.deliver(record("desc:import-promise", n + 1))
            peer.deliver(FULFILL, bytes(2000), to=export(n + 2))
        else:
            peer.deliver("large", at=0)
            peer.deliver(answer(0))
            peer.say(record("op:gc-answers", [0]))
    assert peer.session.ended == ("pending calls and unreleased answers hold over 8,000 bytes" if kept else None)


def test_results_go_back_to_the_peer_even_if_its_resolver_is_a_promise_that_leads_here():
    kept = []
    peer = ByHand(lambda *args: kept.append(args) or "result")
    peer.deliver(promised := record("desc:import-promise", 1))
    peer.deliver(FULFILL, export(1), to=export(2))
    peer.say(record("op:deliver", export(1), [], False, promised))
    assert peer.replies() == [[FULFILL, "result"]]
    assert len(kept) == 2


def altered_hello(index, value):
    fields = list(decode(HELLO).fields)
    fields[index] = value
    return record("op:start-session", *fields)


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([altered_hello(0, "0.9")], "version 1.0"),
        ([altered_hello(1, SigningKey().public.to_wire())], "signature"),
        ([altered_hello(2, Peer("test", "another").to_record())], "signature"),
        ([altered_hello(2, "nowhere")], "bad hello"),
        ([record("op:deliver", export(1), [], False, theirs(1))], "expected a hello"),
        ([HELLO, hello(SigningKey(), Peer("test", "again"))], "op:start-session"),
        ([record("op:abort", "early"), HELLO], "early"),
    ],
)
def test_nothing_is_served_without_one_good_hello(messages, reason):
    peer = ByHand(greeted=False)
    for message in messages:
        peer.say(message)
    peer.deliver("hi", resolver=1)
    assert reason in peer.session.ended
    assert peer.replies() == []


positions = st.integers(0, 3)
labels = st.sampled_from(["desc:export", "desc:answer", "desc:import-object", "desc:import-promise"])
descriptors = st.builds(record, labels, positions)
fields = st.recursive(
    descriptors | positions | st.booleans() | st.sampled_from([FULFILL, BREAK, Symbol("fetch"), "k", b"k", -1]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
names = st.sampled_from("deliver deliver-only listen get index untag gc-exports gc-answers gc-export".split())
calls = st.builds(
    record,
    st.just("op:deliver"),
    st.sampled_from([export(0), export(1), export(1), export(2), answer(0)]),
    st.lists(fields, max_size=2),
    st.just(False) | positions,
    st.just(False) | st.builds(record, st.sampled_from(["desc:import-object", "desc:import-promise"]), positions),
)
messages = calls | st.builds(lambda name, rest: Record(Symbol(f"op:{name}"), tuple(rest)), names, st.lists(fields))


@given(st.lists(messages, max_size=8))
def test_no_sequence_of_messages_raises_or_is_answered_after_an_abort(caplog, sequence):
    peer = ByHand(lambda *args: args[0] if args else None, SMALL)
    for message in sequence:
        peer.say(message)
    peer.session.collect()
    drain(peer.vat)
    aborts = [at for at, message in enumerate(peer.heard) if message.label == Symbol("op:abort")]
    assert aborts == ([len(peer.heard) - 1] if peer.session.ended else [])
    assert not caplog.records


def test_the_fuzzers_seeds_are_conversations_that_get_answers(caplog):
    for seed in fuzz.seeds():
        labels = {decode(message).label.name for message in fuzz.check(seed)}
        assert "op:deliver" in labels
        assert "op:abort" not in labels
    assert not caplog.records
