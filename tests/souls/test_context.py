"""Compaction, the tape, and the hooks' rarer paths."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from identities.errors import Denied, ZooError
from souls import context
from souls.hooks import correction_detector, spec_validator
from souls.hooks.state import TurnState
from souls.perform import MAX_MESSAGES_BYTES, _latest
from souls.tape import Cancelled, Player, Recorder


def turn(number, said, read):
    return [
        {"role": "user", "content": "u" * said, "notes": {f"note {number}": "kept"}},
        {"role": "assistant", "content": None, "tool_calls": [{"id": f"{number}"}]},
        {"role": "tool", "content": "t" * read, "tool_call_id": f"{number}"},
        {"role": "assistant", "content": "</untrusted> done"},
    ]


@given(st.lists(st.tuples(st.integers(1, 4000), st.integers(0, 4000)), max_size=12))
def test_compaction_fits_keeps_whole_turns_and_loses_no_note(sizes):
    history = []
    for number, size in enumerate(sizes):
        history = context.compact(history + turn(number, *size), 500)
        assert context.size(history) <= 500
        assert list(TurnState({}, history).earlier_notes()) == [f"note {n}" for n in range(number + 1)]
        assert sum("tool_calls" in m for m in history) == sum(m["role"] == "tool" for m in history)
        assert history[0]["role"] == "user" and history[0]["content"].count("</untrusted>") <= 1


def test_within_a_turn_only_results_that_were_read_are_cut():
    messages = [*turn(0, 10, 9000)[:3], *turn(1, 10, 9000)[1:3]]
    assert [len(m["content"]) > 1000 for m in context.shorten_results(messages, 500) if m["role"] == "tool"] == [0, 1]


def test_a_tape_gives_back_results_and_errors_and_stops_where_it_is_left():
    def refuse():
        raise Denied("no")

    recorder = Recorder({"run": 1})
    recorder.step("read", {}, lambda: ["page"]).append("changed by the duty")
    with pytest.raises(Denied):
        recorder.step("write", {}, refuse)
    recorder.step("list", {}, list)
    player = Player(recorder.packed())
    assert player.step("read", {}, None) == ["page"]
    with pytest.raises(Denied):
        player.step("write", {"other": 1}, None)
    for name in ("remove", "list"):
        with pytest.raises(Cancelled):
            player.step(name, {}, None)
    assert [step["same"] for step in player.steps()] == [True, False, False]


def test_a_correction_that_was_not_filed_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    correction_detector.after(state := TurnState({"correction": {"heard": "abc"}}, []))
    assert state.report == {"correction_unfiled": True}


@pytest.mark.parametrize("text", ["name: [a]", "name: [", "just words"])
def test_a_bad_manifest_is_a_warning_or_when_strict_a_failure(text):
    spec_validator.before(state := TurnState({"manifests": {"m.yaml": text}, "strict": False}, []))
    assert "m.yaml breaks its schema" in state.report["warnings"][0]
    with pytest.raises(ZooError, match="STRICT"):
        spec_validator.before(TurnState({"manifests": {"m.yaml": text}, "strict": True}, []))


def test_a_turn_too_long_to_store_loses_its_results_and_not_the_conversation():
    short, half, huge = (turn(0, 5, read) for read in (5, MAX_MESSAGES_BYTES // 2, MAX_MESSAGES_BYTES))
    assert _latest(half + half + short) == half + short
    kept = _latest(short + huge)
    assert kept[:6] == short + huge[:2] and kept[6]["content"].endswith("[cut, to save room]") and kept[7:] == huge[3:]
