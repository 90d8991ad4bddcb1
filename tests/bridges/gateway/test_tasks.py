"""A chat follows and steers tasks."""

import re
import threading

import pytest

from prime.runs.narration import MAX_LINES, Story
from tests.bridges.gateway.test_gateway import ME, exchange, paired
from tests.support.chat_platforms import Telegram
from tests.support.model import Say, use
from tests.support.zoo import until


@pytest.fixture(scope="module")
def chat(zoo):
    zoo.configure({"souls.scribe.caps.ask": ["sage"]})
    with paired(zoo, Telegram) as server:
        yield server


@pytest.fixture
def telegram(chat):
    exchange(chat, "new", "new conversation")
    return chat


def latest_task(zoo):
    return zoo.call("list_tasks", soul="scribe")[-1]["id"][:8]


def test_progress_is_one_silent_message_that_is_edited(zoo, model, telegram):
    def lines():
        return [shown for shown in list(telegram.shown.values()) if (shown.text or "").startswith("Task ")]

    def script(request):
        if request.is_from("sage"):
            over.wait(60)
            return "Twelve."
        if "Twelve." in request.last:
            return "Sage counts twelve."
        if not request.after_tool:
            return Say(calls=[("file_list", {"path": path}) for path in ("wiki", "wiki/")])
        if request["messages"][-1]["name"] == "file_list":
            until(lines)
            return use("signal_send", to="sage", signal="request", data={"text": "A private count."})
        return "I have asked."

    model.script, over = script, threading.Event()
    telegram.write(ME, "How many hives?")
    until(lambda: lines() and "Handed to sage" in lines()[0].text)
    over.set()
    until(lambda: "Sage counts twelve." in telegram.told(ME))
    (line,) = lines()
    assert line.text.splitlines()[1:4] == [
        "scribe uses file_list (2 times)",
        "scribe uses signal_send",
        "Handed to sage",
    ]
    assert line.is_silent and line.edits and telegram.typing and "I have asked." not in telegram.told(ME)


def test_a_line_whose_receipt_was_lost_does_not_pass_for_the_answer(zoo, model, telegram, monkeypatch):
    lost = set()

    def lose_once(words):
        def is_lost(method, form):
            if is_due := method == "sendMessage" and words in form["text"] and words not in lost:
                lost.add(words)
            return is_due

        return is_lost

    def script(request):
        if not request.after_tool:
            return use("file_list", path="wiki")
        until(lambda: lost)
        return "Nine frames."

    monkeypatch.setattr(telegram, "after", lose_once("Task "))
    monkeypatch.setattr(telegram, "before", lose_once("Nine frames"))
    model.script = script
    telegram.write(ME, "How many frames?")
    until(lambda: len(lost) == 2 and not zoo.rows("SELECT 1 FROM chat_outbox"))
    assert [shown.is_silent for shown in telegram.shown.values() if shown.text == "Nine frames."] == [False]


def test_where_nothing_is_edited_only_hand_offs_and_waits_are_told():
    story, step = Story("0123456789", shows_calls=False), {"soul": "sage", "kind": "question"}
    story.note(step | {"event": "started", "is_asked": True})
    story.note(step | {"event": "call", "status": "started", "method": "web_get"})
    story.note_wait({"state": "waiting", "waiting_for": "approval 3", "approvals": [3], "question": None})
    assert not story.is_new
    story.note(step | {"event": "started", "is_asked": False})
    for _ in range(2):
        story.note_wait({"state": "waiting", "waiting_for": "model", "approvals": [], "question": None})
    assert story.text == "Task 01234567\nHanded to sage\nWaits for model"
    for number in range(100):
        story.note(step | {"event": "started", "is_asked": False, "soul": str(number)})
    assert story.text.count("\n") == MAX_LINES


def test_a_task_is_listed_cancelled_and_tried_again(zoo, model, telegram):
    exchange(telegram, "cancel", "no task of yours is open")
    model.play(Say(then="stall"), "Forty kilos.")
    telegram.write(ME, "Weigh the honey.")
    until(lambda: model.requests)
    id = latest_task(zoo)
    exchange(telegram, "tasks", "Weigh the honey.")
    assert f"{id} scribe, running: Weigh the honey." in telegram.told(ME)
    exchange(telegram, "/cancel", f"Task {id} is cancelled.")
    assert "failed" not in telegram.told(ME)
    exchange(telegram, f"Retry {id}", "Forty kilos.")
    exchange(telegram, f"task {id}", "of scribe: cancelled")
    assert f"{id} scribe, done" in telegram.told(ME) and "Forty kilos." in telegram.told(ME)
    exchange(telegram, "task 0000000", "there is no task")


def test_a_conversation_from_elsewhere_is_listed_and_taken_up(zoo, model, telegram):
    id = zoo.ask("sage", "Tell me of the queen.")["thread"][:8]
    exchange(telegram, "conversations", f"{id} sage, done: Tell me of the queen.")
    exchange(telegram, f"continue {id}", "back in that conversation with sage")
    exchange(telegram, "How old is she?", "A scripted answer.")
    assert model.requests[-1].is_from("sage") and "the queen" in str(model.requests[-1])
    exchange(telegram, "new", "new conversation with scribe")
    exchange(telegram, f"continue {id} And her name?", "A scripted answer.")
    assert "How old" in str(model.requests[-1])


def test_many_approvals_are_decided_at_once_and_come_to_the_asker_with_alerts_off(zoo, model, telegram):
    writes = [("file_write", {"path": f"wiki/{name}.md", "text": name}) for name in "abcd"]
    with zoo.configured({"souls.scribe.caps.approve": ["file_write"], "gateway.telegram.alerts": False}):
        zoo.settle()
        model.play(Say(calls=writes), "Noted.")
        telegram.write(ME, "Write four pages.")
        until(lambda: telegram.told(ME).count("wants to use") == 4)
        a, b, c, d = re.findall(r"approve (\d+)", telegram.told(ME))
        exchange(telegram, f"deny {c} {d}: Too many.", f"Approval {d} ")
        exchange(telegram, f"approve {a}, {c} and {b}", f"approval {c} is already denied")
        until(lambda: "Noted." in telegram.told(ME))
    assert sorted(path.stem for path in zoo.shared.glob("wiki/?.md")) == ["a", "b"]
    assert telegram.told(ME).count("Noted.") == 1 and "Too many." in str(model.requests[-1])
