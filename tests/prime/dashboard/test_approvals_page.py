"""The approvals view, in Chromium."""

import json

from playwright.sync_api import expect

from tests.support.dashboard import MARKUP, draft, press, visit


def test_a_draft_is_edited_and_approved(zoo, model, page):
    draft(zoo, model, "A frist draft")
    visit(page, "overview")
    page.get_by_role("link", name="Review").click()
    page.get_by_label("text", exact=True).fill("A second draft")
    with page.expect_response(lambda response: "read/approvals" in response.url):
        zoo.send("heartbeat")  # News must not undo the typing.
    model.reset()
    press(page, "Approve as edited")
    expect(page.get_by_text("is queued. No relay is set")).to_be_visible()
    posts = [json.loads(row["event"])["content"] for row in zoo.rows("SELECT event FROM outbox")]
    assert "A second draft" in posts and "A frist draft" not in posts
    zoo.settle()


def test_a_draft_shows_its_hidden_characters_and_is_denied_with_a_reason(zoo, model, page):
    id = draft(zoo, model, f"pay\u202eevil\u200b {MARKUP}")
    bystander = draft(zoo, model, f"pay\u202egood\u200b {MARKUP}")
    visit(page, "approvals")
    card = page.get_by_label(f"Approval {id}")
    expect(card).to_contain_text(rf"pay\u202eevil\u200b {MARKUP}")
    model.reset()
    card.get_by_label("Reason for a denial").fill("Too odd.")
    card.get_by_role("button", name="Deny").dblclick(delay=100)
    expect(card).to_have_count(0)
    (row,) = zoo.rows("SELECT state, result FROM approvals WHERE id = ?", id)
    assert row["state"] == "denied" and "Too odd." in row["result"]
    assert zoo.call("deny", id=bystander)["state"] == "denied"  # It still waited, despite the double click.
    zoo.settle()
