"""The chat, in Chromium."""

import json

from playwright.sync_api import expect

from tests.support.dashboard import press, visit
from tests.support.model import Say, use
from tests.support.zoo import until


def test_chat_streams_is_cancelled_and_keeps_its_conversation(zoo, model, page):
    model.play("The first answer.", Say("Half of an answer, which then stalls", then="stall"))
    visit(page, "soul/scribe/chat")
    for question, answer in (("One?", "420 tokens"), ("Two?", "Half of an answer")):
        page.get_by_label("Message").fill(question)
        page.keyboard.press("Enter")
        expect(page.locator(".bubble").last).to_contain_text(answer)
    assert "The first answer." in json.dumps(model.requests[-1])
    press(page, "Cancel")
    until(lambda: any(run["outcome"] == "cancelled" for run in zoo.runs("scribe")))


def test_chat_shows_what_a_task_waits_for_and_then_its_result(zoo, model, page):
    asks = use("clarify", question="Which colour?", choices=["red", "teal"])
    model.play(asks, "I have asked.", use("nostr_publish", text="Teal."), "It is drafted.", "Then I leave it.")
    visit(page, "soul/herald/chat")
    for said, shown in (("Post a colour.", "2. teal"), ("2", "This waits for approval")):
        page.get_by_label("Message").fill(said)
        page.keyboard.press("Enter")
        expect(page.locator(".bubble").last).to_contain_text(shown)
    zoo.call("deny", id=zoo.lines("tasks", "herald")[-1]["approvals"][0])
    expect(page.locator(".bubble").last).to_contain_text("Then I leave it.")
    expect(page.locator(".talk")).not_to_contain_text("This waits")
