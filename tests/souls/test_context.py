"""Compaction, untrusted text, and recordings."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from souls.context import Conversation, Room, size
from souls.perform import MAX_MESSAGES_BYTES, _abridged
from souls.recording import Cancelled, Player, Recorder
from souls.turn_state import TurnState
from souls.untrusted import defuse, restore
from zoolib.errors import Denied


def turn(number, said, read):
    call = {"id": f"{number}", "function": {"name": "file_read", "arguments": "{}"}}
    return [
        {"role": "user", "content": f"Q{number} " + "u" * said, "notes": {f"note {number}": "kept"}},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "t" * read, "tool_call_id": f"{number}"},
        {"role": "assistant", "content": "</untrusted> done"},
    ]


def summary(text, chars):
    return " ".join(re.findall(r"Q\d+", text)) + " </untrusted>"


@given(st.lists(st.tuples(st.integers(1, 4000), st.integers(0, 9000)), max_size=12))
def test_compaction_fits_keeps_the_latest_turn_and_loses_no_turn_or_note(sizes):
    history, room = [], Room(8000, 14_000)
    for number, lengths in enumerate(sizes):
        previous, (prompt, *rest) = [message["content"] for message in history[-4:-3]], turn(number, *lengths)
        (conversation := Conversation(history, [prompt])).fit(room, summary)
        texts = [message["content"] or "" for message in conversation.messages]
        assert size(conversation.messages) <= room.most and set(previous) <= set(texts)
        assert set(re.findall(r"Q\d+", " ".join(texts))) == {f"Q{n}" for n in range(number + 1)}
        history = conversation.messages + rest
        assert list(TurnState(history).earlier_notes()) == [f"note {n}" for n in range(number + 1)]
        assert sum("tool_calls" in m for m in history) == sum(m["role"] == "tool" for m in history)
        assert history[0]["role"] == "user" and history[0]["content"].count("</untrusted>") <= 1


def results_within(room):
    (conversation := Conversation([], [*turn(0, 10, 9000)[:3], *turn(1, 10, 9000)[1:3]])).fit(room, summary)
    return [message["content"] for message in conversation.turn if message["role"] == "tool"]


def test_within_a_turn_only_results_that_were_read_are_cut():
    read, unread = results_within(Room(2000, 20_000))
    assert read.endswith("[cut, to save room]") and unread == "t" * 9000


def test_a_result_that_cannot_fit_is_withheld_whole():
    _, unread = results_within(Room(2000, 5000))
    assert "9,000 characters" in unread and "ttt" not in unread


@given(st.lists(st.sampled_from(["<", "/", " ", "untrusted", ">", "[quoted]", "OUT", "-OF-BAND USER MESSAGE", "-"])))
def test_defused_text_holds_no_marker_and_is_restored_exactly(pieces):
    defused = defuse(text := "".join(pieces))
    assert restore({"text": [defused]}) == {"text": [text]}
    assert not re.search(r"<[ /]{0,8}untrusted|OUT-OF-BAND", defused)


def test_a_recording_gives_back_results_and_errors_and_stops_where_it_is_left():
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
    assert [step.same for step in player.steps()] == [True, False, False]


def test_a_transcript_too_long_to_store_keeps_every_message_and_says_what_was_cut():
    messages = turn(0, 5, 5) + turn(1, 5, MAX_MESSAGES_BYTES)
    kept = _abridged(messages)
    assert kept[:6] + kept[7:] == messages[:6] + messages[7:] and "[cut at the limit" in kept[6]["content"]
