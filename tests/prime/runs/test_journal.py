"""The journal's corners, on a real database."""

import asyncio
from contextlib import closing

import pytest

from bridges.declare import capabilities
from bridges.run import Run
from bus.log import SignalLog
from bus.signal import Signal
from prime.history.steps import Steps
from prime.runs import journal, own_effects
from zoolib.database import Database
from zoolib.errors import Busy, ZooError

SAID = {"message": {"content": "Said."}, "state": {"reasoning": "Hm."}}


@pytest.fixture
def db(tmp_path):
    with closing(Database(tmp_path / "zoo.db")) as db:
        SignalLog(db).append(Signal("id", "request", "operator", "sage", 0, {}), {"sage": "question"}, 0)
        yield db


def attempt(db, run=None, in_turn=True):
    """Begin an attempt, and give a function that makes a call whose live outcome is given."""
    kept = journal.TurnJournal(Steps(db), run or Run(1, "sage", "thread"), "id")
    if in_turn:
        kept.begin_turn("turn")

    def call(method, live, **arguments):
        async def act():
            if isinstance(live, Exception):
                raise live
            return live() if callable(live) else live

        return asyncio.run(kept.step(method, arguments, act))

    return call


def test_equal_calls_of_one_reply_each_get_their_own_outcome_back(db):
    call = attempt(db)
    assert [call("file_page", text, path="a") for text in ("before", "between")] == ["before", "between"]
    call = attempt(db)
    assert [call("file_page", "live", path="a") for _ in range(3)] == ["before", "between", "live"]


def test_a_call_that_met_a_full_queue_is_made_again_unless_the_model_has_gone_on(db):
    call = attempt(db)
    for method in ("early", "late"):
        call("model_complete", SAID)
        with pytest.raises(Busy):
            call(method, Busy("full"))
    call = attempt(db)
    call("model_complete", None)
    with pytest.raises(ZooError, match="not carried out"):
        call("early", "made")
    call("model_complete", None)
    assert call("late", "made") == "made"


@pytest.mark.parametrize(
    "useless", [{"reshape": {}}, {"message": {"content": " "}}, {"message": {"tool_calls": [{}]}, "cut": "long"}]
)
def test_an_answer_that_no_turn_can_go_on_from_is_asked_for_again(db, useless):
    attempt(db)("model_complete", useless)
    assert attempt(db)("model_complete", SAID) == SAID


def test_a_summary_takes_no_place_among_the_replies_and_reasoning_stays_with_its_model(db):
    call, summary = attempt(db), {"message": {"content": "In short."}}
    call("model_complete", summary, show=False)
    call("model_complete", SAID, shaped={"model": "a"})
    assert attempt(db)("model_complete", None, show=False) == summary
    assert attempt(db)("model_complete", None, shaped={"model": "a"}) == SAID
    assert attempt(db)("model_complete", None, shaped={"model": "b"}) == SAID | {"model": "a", "state": {}}


def test_the_limits_of_a_run_go_on_and_its_cost_does_not(db):
    first, second = Run(1, "sage", "thread"), Run(2, "sage", "thread")
    attempt(db, first)("helper_run", lambda: first.count("requests") + first.count("tokens", 9))
    attempt(db, second)("helper_run", None)
    assert second.counts == {"requests": 1}


def test_a_result_that_is_too_large_or_was_forgotten_is_dropped_and_its_call_is_not_repeated(db, monkeypatch):
    monkeypatch.setattr(journal, "MAX_RESULT_BYTES", 200)
    call = attempt(db)
    assert [call("lesson", 'Say "süß".'), call("large", "x" * 200)] == ['Say "süß".', "x" * 200]
    Steps(db).erase(['Say "süß"'])
    for method in ("lesson", "large"):
        with pytest.raises(ZooError, match="carried out before"):
            attempt(db)(method, "made again")


def test_the_steps_of_a_signal_are_bounded_and_end_with_its_place_in_the_queue(db, monkeypatch):
    monkeypatch.setattr(journal, "MAX_STEPS", 2)
    call = attempt(db)
    call("one", 1)
    call("two", lambda: SignalLog(db).withdraw("id"))
    assert not db.rows("SELECT * FROM steps")
    with pytest.raises(ZooError, match="may make 2 calls"):
        call("three", 3)


def test_a_duty_appends_again_to_a_file_that_it_has_written_anew(db):
    def duty(heading, result):
        call = attempt(db, in_turn=False)
        return [
            call("file_write", result, path="wiki/a", text=heading),
            call("file_append", result, path="./wiki/a", text="line"),
            call("file_append", result, path="wiki/b", text="line"),
            call("file_load", result, path="wiki/a"),
        ]

    assert duty("Monday", 1) == [1, 1, 1, 1]
    assert duty("Monday", 2) == [1, 1, 1, 2]
    assert duty("Tuesday", 3) == [3, 3, 1, 3]
    assert duty("Monday", 4) == [4, 4, 1, 4]


def test_a_duty_makes_an_effect_again_that_failed(db):
    with pytest.raises(ZooError, match="away"):
        attempt(db, in_turn=False)("signal_send", ZooError("away"), to="sage")
    assert attempt(db, in_turn=False)("signal_send", "sent", to="sage") == "sent"


def test_each_effect_that_is_kept_is_a_method():
    methods = {name for capability in capabilities().values() for name in capability.methods()}
    assert methods >= own_effects.ADDING | own_effects.ON_FILES


def test_calls_that_overlap_are_counted_once_in_a_later_attempt(db):
    async def counted_by_two_calls():
        run, both = Run(1, "sage", "thread"), asyncio.Barrier(2)
        kept = journal.TurnJournal(Steps(db), run, "id")
        kept.begin_turn("turn")

        async def act():
            run.count("helpers")
            await both.wait()

        await asyncio.gather(*(kept.step("helper_run", {"task": task}, act) for task in "AB"))
        return run.counts

    assert [asyncio.run(counted_by_two_calls()) for _ in range(2)] == [{"helpers": 2}] * 2
