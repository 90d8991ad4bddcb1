"""The main paths by keyboard alone, in Chromium and in Firefox."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import CHROMIUM, FIREFOX, chromium, firefox
from tests.support.dashboard import draft
from tests.support.model import Raw, use
from tests.support.zoo import until


@pytest.fixture(scope="module", params=[(CHROMIUM, chromium), (FIREFOX, firefox)], ids=["chromium", "firefox"])
def browser(request):
    path, launch = request.param
    if not path:
        pytest.skip(f"{launch.__name__} is not installed")
    with launch() as browser:
        yield browser


def go(page, key, title):
    page.keyboard.press("Escape")
    expect(page.locator("main")).to_be_visible()
    page.keyboard.type(f"g{key}")
    expect(page.locator(".heading h1")).to_contain_text(title)


def reach(target, key="Tab"):
    """Press a key until the focus is on the target, and check that it shows."""
    expect(target).to_be_visible()
    element = target.element_handle()
    for _ in range(60):
        if element.evaluate("element => element === document.activeElement"):
            assert element.evaluate("element => element.matches(':focus-visible')")
            return
        target.page.keyboard.press(key)
    pytest.fail(f"{key} does not reach {target}")


def choose(scope, role, name, key="Tab"):
    target = scope.get_by_role(role, name=name).first
    reach(target, key)
    target.page.keyboard.press("Enter")


def open_soul(page, name, tab):
    go(page, "o", "Overview")
    page.keyboard.type(f"/{name}")
    expect(page.locator(".who")).to_have_count(1)
    choose(page.locator(".who"), "link", name)
    choose(page.locator(".tabs"), "link", tab)


def test_the_list_of_keys_leads_to_every_view(page):
    expect(page.locator("main")).to_be_visible()
    page.keyboard.press("?")
    keys, titles = (page.locator(f".keys {tag}").all_inner_texts() for tag in ("dt", "dd"))
    views = {key[2]: title for key, title in zip(keys, titles, strict=True) if key.startswith("g ")}
    assert len(views) == page.locator("aside nav a").count() >= 9
    for key, title in views.items():
        go(page, key, title)
        expect(page.get_by_role("alert")).to_have_count(0)


def test_a_chat_is_held_and_its_task_and_run_are_opened(model, page):
    model.play("A **ripe** quince.")
    open_soul(page, "scribe", "Chat")
    reach(page.get_by_label("Message"), "/")
    page.keyboard.type("What is yellow?")
    page.keyboard.press("Enter")
    expect(page.locator(".bubble strong")).to_have_text("ripe")
    go(page, "t", "Tasks")
    choose(page, "link", "What is yellow?", "j")
    choose(page.locator(".tree"), "link", "Run", "j")
    expect(page.locator(".heading h1")).to_contain_text("Run")
    expect(page.locator(".said .prose strong")).to_have_text("ripe")


def test_a_draft_is_edited_and_approved(zoo, model, page):
    id = draft(zoo, model, f"Draft {len(zoo.rows('SELECT 1 FROM approvals'))}")
    model.reset()
    go(page, "a", "Approvals")
    card = page.get_by_label(f"Approval {id}")
    reach(card.get_by_label("text", exact=True))
    page.keyboard.press("End")
    page.keyboard.type(f" and {id}")
    choose(card, "button", "Approve as edited")
    until(
        lambda: any(
            json.loads(row["event"])["content"].endswith(f" and {id}") for row in zoo.rows("SELECT * FROM outbox")
        )
    )
    zoo.settle()


def test_a_question_is_answered_in_the_inbox(zoo, model, page):
    model.play(use("clarify", question="Which pear?"), "I have asked.", "Noted.")
    zoo.ask("sage")
    go(page, "i", "Inbox")
    reach(page.get_by_label("Answer to question"))
    page.keyboard.type("Comice")
    page.keyboard.press("Enter")
    until(lambda: "Comice" in json.dumps(model.requests[-1]))
    zoo.settle()


def test_a_failure_is_retried_and_the_zoo_is_paused_and_resumed(zoo, model, page):
    model.play(Raw(400), "Better.")
    run = zoo.ask("scribe")
    go(page, "o", "Overview")
    choose(page, "button", f"Retry run {run['id']}")
    expect(page.locator(".health")).to_have_text("healthy")
    for button, health in (("Pause the Zoo", "paused"), ("Resume the Zoo", "healthy")):
        expect(page.locator("button[aria-busy]")).to_have_count(0)
        choose(page, "button", button, "Shift+Tab")
        expect(page.locator(".health")).to_have_text(health)


def test_a_loan_is_revoked_through_its_dialog(zoo, page):
    zoo.call("grant", soul="forger", cap="web", value=["example.org"], uses=3)
    open_soul(page, "forger", "Capabilities")
    choose(page, "button", "Revoke the loan of web")
    choose(page.get_by_role("dialog"), "button", "Revoke")
    until(lambda: "web" not in zoo.call("inspect", soul="forger")["caps"])


def test_the_wiki_is_searched_and_a_link_is_followed(zoo, page):
    (zoo.shared / "wiki/orchard.md").write_text("Medlars grow by [[the wall]].")
    (zoo.shared / "wiki/the wall.md").write_text("# Old bricks")
    go(page, "w", "Wiki")
    page.keyboard.type("/medlar")
    page.keyboard.press("Escape")
    choose(page, "link", "orchard", "j")
    choose(page.locator(".prose"), "link", "the wall")
    expect(page.get_by_role("heading", name="Old bricks")).to_be_visible()
