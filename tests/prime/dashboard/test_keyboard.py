"""The main paths by keyboard alone, in Chromium and in Firefox."""

import json
import secrets

import pytest

from tests.support.browser import CHROMIUM, chromium
from tests.support.dashboard import draft
from tests.support.firefox import FIREFOX, firefox
from tests.support.model import Raw, use
from tests.support.slow import slow_but
from tests.support.zoo import until

FIND = """([selector, text]) => [...document.querySelectorAll(selector)]
    .filter((node) => node.checkVisibility() && (node.ariaLabel ?? node.textContent).includes(text)).length"""


class Typist:
    def __init__(self, page, errors):
        self.page, self.errors = page, errors
        self.press, self.type = page.keyboard.press, page.keyboard.type

    def count(self, selector, text=""):
        return self.page.evaluate(FIND, [selector, text])

    def sees(self, selector, text=""):
        until(lambda: self.count(selector, text))

    def go(self, key, title):
        self.press("Escape")
        self.type(f"g{key}")
        self.sees(".heading h1", title)

    def reach(self, selector, text="", key="Tab"):
        """Press a key until the focus is on such an element, and shows."""
        self.sees(selector, text)
        for _ in range(60):
            if self.count(f"{selector}:focus-visible", text):
                return
            self.press(key)
        pytest.fail(f"{key} does not reach {selector} {text}")

    def choose(self, selector, text="", key="Tab"):
        self.reach(selector, text, key)
        self.press("Enter")

    def open_soul(self, name, tab):
        self.go("o", "Overview")
        self.type(f"/{name}")
        until(lambda: self.count(".who") == 1)
        self.choose(".who a", name)
        self.choose(".tabs a", tab)


@pytest.fixture(scope="module", params=slow_but(["chromium", "firefox"], "chromium"))
def opened(request, zoo, tmp_path_factory):
    if not {"chromium": CHROMIUM, "firefox": FIREFOX}[request.param]:
        pytest.skip(f"{request.param} is not installed")
    zoo.configure({"souls.herald.caps.publish": [1], "souls.herald.daily_tokens": 10**8})
    with chromium() if request.param == "chromium" else firefox(tmp_path_factory.mktemp("firefox")) as browser:
        if request.param == "chromium":
            typist = Typist(browser.new_page(), errors := [])
            typist.page.on("pageerror", lambda error: errors.append(error.message))
        else:
            typist = Typist(browser, browser.errors)
        typist.page.goto(zoo.cli("dashboard", "--print-url").stdout.strip())
        typist.sees("main")
        yield typist


@pytest.fixture
def you(opened):
    yield opened
    assert not opened.errors


def test_the_list_of_keys_leads_to_every_view(you):
    you.press("?")
    you.sees("dialog .keys")
    listed = you.page.evaluate(
        "() => [...document.querySelectorAll('.keys dt')].map((key) => [key.textContent, key.nextSibling.textContent])"
    )
    views = {key[2]: title for key, title in listed if key.startswith("g ")}
    assert len(views) == you.count("aside nav a") >= 9
    for key, title in views.items():
        you.go(key, title)
        assert not you.count("[role=alert]")


def test_a_chat_is_held_and_its_task_and_run_are_opened(model, you):
    model.play("A **ripe** quince.")
    you.open_soul("scribe", "Chat")
    you.reach("textarea", "Message", "/")
    you.type(question := f"What is {secrets.token_hex(2)}?")
    you.press("Enter")
    you.sees(".bubble strong", "ripe")
    you.go("t", "Tasks")
    you.choose("main a", question, "j")
    you.choose(".tree a", "Run", "j")
    you.sees(".heading h1", "Run")
    you.sees(".said .prose strong", "ripe")


def test_a_draft_is_edited_and_approved(zoo, model, you):
    id = draft(zoo, model, text := f"Draft {secrets.token_hex(2)}")
    model.reset()
    you.go("a", "Approvals")
    you.reach(f"[aria-label='Approval {id}'] .long textarea")
    you.press("End")
    you.type(", mended")
    you.choose("button", "Approve as edited")
    until(lambda: any(f"{text}, mended" in row["event"] for row in zoo.rows("SELECT event FROM outbox")))
    zoo.settle()


def test_a_question_is_answered_in_the_inbox(zoo, model, you):
    model.play(use("clarify", question="Which pear?"), "I have asked.", "Noted.")
    zoo.ask("sage")
    you.go("i", "Inbox")
    you.reach("textarea", "Answer to question")
    you.type("Comice")
    you.press("Enter")
    until(lambda: "Comice" in json.dumps(model.requests[-1]))
    zoo.settle()


def test_a_failure_is_retried_and_the_zoo_is_paused_and_resumed(zoo, model, you):
    model.play(Raw(400), "Better.")
    run = zoo.ask("scribe")
    you.go("o", "Overview")
    you.choose("button", f"Retry run {run['id']}")
    you.sees(".health .good", "healthy")
    for button, health in (("Pause the Zoo", "paused"), ("Resume the Zoo", "healthy")):
        until(lambda: not you.count("button[aria-busy]"))
        you.choose("button", button, "Shift+Tab")
        you.sees(".health", health)


def test_a_loan_is_revoked_through_its_dialog(zoo, you):
    zoo.call("grant", soul="forger", cap="web", value=["example.org"], uses=3)
    you.open_soul("forger", "Capabilities")
    you.choose("button", "Revoke the loan of web")
    you.choose("dialog button", "Revoke")
    until(lambda: "web" not in zoo.call("inspect", soul="forger")["caps"])


def test_the_wiki_is_searched_and_a_link_is_followed(zoo, you):
    (zoo.shared / "wiki/orchard.md").write_text("Medlars grow by [[the wall]].")
    (zoo.shared / "wiki/the wall.md").write_text("# Old bricks")
    you.go("w", "Wiki")
    you.type("/medlar")
    you.sees("main a", "Medlars")
    you.press("Escape")
    you.choose("main a", "orchard", "j")
    you.choose(".prose a", "the wall")
    you.sees(".prose h1", "Old bricks")
