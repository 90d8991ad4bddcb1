"""The chat, in Chromium."""

import json
import sqlite3
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import MARKUP, cancel_tasks, press, visit
from tests.support.model import Raw, Say, use
from tests.support.zoo import until

STALLS = Say("Half of an answer, which then stalls", then="stall")


@pytest.fixture(autouse=True)
def _no_task_is_left(zoo):
    yield
    cancel_tasks(zoo)


def begin(page, soul):
    visit(page, f"soul/{soul}/chat?task=new")
    expect(page.get_by_text(f"Ask {soul} something")).to_be_visible()


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator(".bubble.mine").last).to_have_text(text)
    expect(page.get_by_label("Message")).to_have_value("")


def last(page):
    return page.locator(".bubble").last


@pytest.mark.slow
def test_a_conversation_outlasts_a_reload_and_earlier_ones_are_listed(zoo, model, page):
    model.play("Of another day.", "The first answer.", "The second answer.")
    zoo.ask("scribe", "An earlier one?")
    begin(page, "scribe")
    say(page, "One?")
    expect(last(page)).to_contain_text("420 tokens")
    page.get_by_label("Message").fill("Unsent")
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("Unsent")
    say(page, "\n  Two?\n  Indented.\n")
    expect(page.locator(".bubble")).to_contain_text(["One?", "The first answer.", "Two?", "The second answer."])
    assert page.locator(".bubble.mine").last.text_content() == "  Two?\n  Indented."
    assert "The first answer." in json.dumps(model.requests[-1])
    until(lambda: zoo.status()["inbox"] == 0)  # What was read here is not unread there.
    expect(page.locator(".conversations .clamp")).to_have_text(["One?", "An earlier one?"])
    page.get_by_role("link", name="An earlier one?").press("Enter")
    expect(page.locator(".bubble")).to_contain_text(["An earlier one?", "Of another day."])


def test_a_reply_streams_through_a_reload_and_is_cancelled_and_retried(zoo, model, page):
    model.play(STALLS, "All of it.")
    begin(page, "scribe")
    say(page, "Slowly?")
    expect(last(page)).to_contain_text("Half of an answer")
    page.reload()
    expect(last(page)).to_contain_text("Half of an answer")
    assert len(model.requests) == 1
    press(page, "Cancel")
    expect(last(page)).to_have_text("Cancelled.")
    assert zoo.runs("scribe")[-1]["outcome"] == "cancelled"
    press(page, "Retry")
    expect(last(page)).to_contain_text("All of it.")


def test_the_answer_arrives_after_a_pause_and_restarts_of_the_soul_and_the_zoo(zoo, model, page):
    model.play(STALLS, STALLS, STALLS, "Here at last.")
    begin(page, "scribe")
    say(page, "Patiently?")
    expect(last(page)).to_contain_text("Half of an answer")
    press(page, "Pause")
    expect(last(page)).to_have_text("This waits for scribe, which is paused.")
    press(page, "Resume")
    until(lambda: len(model.requests) == 2)
    press(page, "Restart")
    until(lambda: len(model.requests) == 3)
    zoo.down()
    zoo.up()
    expect(last(page)).to_contain_text("Here at last.")
    expect(page.locator(".bubble")).to_have_count(2)


def test_the_answer_that_courier_fetches_arrives(zoo, model, page):
    model.play("Sage's own answer.")
    begin(page, "courier")
    say(page, "sage: what do you think?")
    expect(page.locator(".bubble")).to_contain_text(["what do you think?", "Passed to sage.", "Sage's own answer."])


def test_a_double_click_sends_once_and_a_refused_message_is_kept(zoo, model, page):
    answering = threading.Event()
    model.script = lambda request: answering.wait(60) and "Just once."
    begin(page, "warden")
    zoo.call("pause", soul="warden")
    page.get_by_label("Message").fill("Mind this.")
    press(page, "Send")
    expect(page.get_by_text("is paused; run")).to_be_visible()
    expect(page.get_by_label("Message")).to_have_value("Mind this.")
    zoo.call("resume", soul="warden")
    page.get_by_role("button", name="Send").dblclick(delay=150)
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    answering.set()
    expect(page.locator(".bubble")).to_contain_text(["Mind this.", "Just once."])
    assert len(zoo.rows("SELECT 1 FROM signals WHERE type = 'request' AND data LIKE '%Mind this.%'")) == 1


def test_six_slow_chats_leave_the_page_live(zoo, model, page):
    model.play(STALLS)
    for soul in ("scribe", "sage", "warden", "herald", "sentry", "cartographer"):
        begin(page, soul)
        say(page, f"Slowly, {soul}?")
    assert len(zoo.call("list_tasks")) == 6
    visit(page, "tasks")
    expect(page.get_by_role("link", name="Slowly,")).to_have_count(6)
    visit(page, "soul/scribe/chat")
    expect(last(page)).to_contain_text("Half of an answer")
    press(page, "Cancel")
    expect(last(page)).to_have_text("Cancelled.")
    expect(page.get_by_text("Stale")).to_have_count(0)


def test_six_slow_actions_leave_the_page_live_and_get_their_outcomes(zoo, page):
    zoo.add_soul("slow", "import time\n\ndef run(work):\n    time.sleep(600)\n")
    begin(page, "scribe")
    page.evaluate("""async () => {
        const { call } = await import("/static/api.js");
        window.outcomes = Promise.allSettled(Array.from({ length: 6 }, () => call("run_duty", { soul: "slow" })));
    }""")
    until(lambda: len(zoo.call("list_tasks")) == 6)
    visit(page, "tasks?soul=slow")
    expect(page.get_by_role("link", name="Its duty")).to_have_count(6)
    for task in reversed(zoo.call("list_tasks")):
        zoo.call("cancel_task", id=task["id"])
    reasons = page.evaluate("outcomes.then((all) => all.map((its) => its.reason?.message ?? its.value.outcome))")
    assert len(reasons) == 6 and all("cancelled" in reason for reason in reasons)


def test_a_question_is_answered_and_an_approval_is_awaited(zoo, model, page):
    asks = use("clarify", question="Which colour?", choices=["red", "teal"])
    model.play(asks, "I have asked.", use("nostr_publish", text="Teal."), "It is drafted.", "Then I leave it.")
    begin(page, "herald")
    say(page, "Post a colour.")
    expect(page.locator(".talk")).to_contain_text("2. teal")
    expect(last(page)).to_have_text("This waits for your answer.")
    press(page, "teal")
    press(page, "Send")
    expect(last(page).get_by_role("link", name="Review approval")).to_be_visible()
    expect(page.locator(".bubble.mine")).to_have_text(["Post a colour.", "teal"])
    zoo.call("deny", id=zoo.call("list_tasks")[-1]["approvals"][0])
    expect(last(page)).to_contain_text("Then I leave it.")
    last(page).evaluate("bubble => bubble.closest('.talk').scrollIntoView()")
    expect(last(page)).to_be_in_viewport()
    expect(page.locator(".bubble").first).not_to_be_in_viewport()
    expect(page.locator(".talk")).not_to_contain_text("This waits")


def test_a_reply_is_safe_markdown_and_a_failure_names_its_cause(zoo, model, page):
    text = f"**Bold**\n\n- one\n- two\n\n{MARKUP} [a](javascript:alert(3)) ![b](/static/icon.svg)"
    model.play(text, Raw(400, '{"error": {"message": "too odd a request"}}'))
    begin(page, "sage")
    say(page, "Show off.")
    expect(last(page).locator("strong, li")).to_have_text(["Bold", "one", "two"])
    expect(last(page)).to_contain_text(MARKUP)
    assert page.locator("main :is(img, script, #bold, [href^=javascript])").count() == 0
    say(page, "Again.")
    expect(last(page)).to_contain_text("(too odd a request)")


def test_earlier_messages_of_a_long_conversation_are_shown_on_request(zoo, model, page):
    run = zoo.ask("scribe", "The very first.")
    with closing(sqlite3.connect(zoo.roots.database, timeout=60)) as db, db:
        same = "soul, trigger, kind, signal, thread, serves, attempt, missed, started, ended, outcome"
        sql = f"INSERT INTO runs ({same}, reply) SELECT {same}, ? FROM runs WHERE id = ?"
        db.executemany(sql, [(f"Afterthought {number}", run["id"]) for number in range(110)])
    visit(page, f"soul/scribe/chat?task={run['task']}")
    expect(page.locator(".bubble")).to_have_count(100)
    expect(last(page)).to_contain_text("Afterthought 109")
    press(page, "Show earlier messages (12)")
    expect(page.locator(".bubble").first).to_have_text("The very first.")
    expect(page.locator(".bubble")).to_have_count(112)
