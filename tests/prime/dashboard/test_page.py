"""The page in real Chromium, against a running Zoo."""

import json

import pytest
from playwright.sync_api import expect

from prime.dashboard.access import stop_viewer
from tests.support.browser import CHROMIUM, chromium
from tests.support.model import Raw, Say, use
from tests.support.zoo import until

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b id=bold>b</b>"


@pytest.fixture(scope="module")
def tab(zoo):
    zoo.configure({"souls.herald.caps.publish": [1], "souls.herald.daily_tokens": 10**8})
    with chromium() as browser:
        tab = browser.new_page(reduced_motion="reduce")
        tab.set_default_timeout(60_000)
        tab.goto(zoo.cli("dashboard", "--print-url").stdout.strip())
        yield tab


@pytest.fixture
def page(tab):
    """Fails its test on a script error, a breach of the CSP, a pop-up, or a request to another origin."""
    home, faults = tab.url.split("/")[2], []
    watchers = {
        "pageerror": lambda error: faults.append(error.message),
        "dialog": lambda dialog: faults.append(dialog.message),
        "console": lambda line: "Security Policy" in line.text and faults.append(line.text),
        "request": lambda request: request.url.split("/")[2] != home and faults.append(request.url),
    }
    for event, watcher in watchers.items():
        tab.on(event, watcher)
    yield tab
    for event, watcher in watchers.items():
        tab.remove_listener(event, watcher)
    assert not faults


def visit(page, place):
    page.evaluate("place => { location.hash = place }", f"#/{place}")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def draft(zoo, model, text):
    model.try_tool("nostr_publish", text=text)
    return json.loads(zoo.ask("herald")["reply"])["approval"]


def test_the_overview_shows_every_soul_and_the_token_leaves_the_address(zoo, page):
    expect(page.locator(".who .name")).to_have_text([soul["name"] for soul in zoo.status()["souls"]])
    expect(page.get_by_role("row").filter(has_text="scribe")).to_contain_text("MB")
    assert "token" not in page.url
    page.reload()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()


def test_a_run_reaches_the_timeline_and_the_chart(zoo, model, page):
    visit(page, "overview")
    day = page.get_by_role("row").filter(has_text="cartographer").get_by_role("img")
    expect(day).to_have_accessible_name("0 runs in 24 hours, 0 failed")
    run = zoo.ask("cartographer")
    expect(day).to_have_accessible_name("1 run in 24 hours, 0 failed")
    expect(page.locator(".legend")).to_contain_text("cartographer")
    day.click(position={"x": day.bounding_box()["width"] - 2, "y": 8})
    expect(page.locator(".heading h1")).to_contain_text(f"Run {run['id']}")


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


def test_a_soul_is_restarted_paused_resumed_and_run(zoo, page):
    before = zoo.soul("courier")["pid"]
    visit(page, "soul/courier/log")
    expect(page.get_by_text(zoo.soul("courier")["npub"])).to_be_visible()
    press(page, "Restart")
    expect(page.get_by_text("courier is restarted.")).to_be_visible()
    assert zoo.soul("courier")["pid"] not in (None, before)
    press(page, "Pause")
    expect(page.get_by_role("heading", level=1)).to_contain_text("paused")
    press(page, "Resume")
    press(page, "Run now")
    (run,) = until(lambda: [run for run in zoo.runs("courier") if run["trigger"] == "operator"])
    expect(page.get_by_label("Log")).to_contain_text(f"run {run['id']} ")


def test_a_capability_is_revoked_from_the_graph_and_its_denial_is_shown(zoo, model, page):
    visit(page, "authority")
    page.locator(".node[role=link]").filter(has_text="sage").click()
    press(page, "Revoke files")
    press(page.get_by_role("dialog"), "Cancel")
    assert "files" in zoo.call("inspect", soul="sage")["caps"]
    press(page, "Revoke files")
    press(page.get_by_role("dialog"), "Revoke")
    expect(page.get_by_role("button", name="Revoke files")).to_have_count(0)
    assert "files" not in zoo.call("inspect", soul="sage")["caps"]
    model.play(use("file_read", path="wiki/log.md"), "I could not.")
    zoo.ask("sage")
    visit(page, "authority/audit?soul=sage&event=denied")
    expect(page.locator(".audit")).to_contain_text("file_read")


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


def test_hostile_text_stays_text(zoo, model, page):
    def shows_as_text(place, text=MARKUP):
        visit(page, place)
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main :is(img, script, #bold, [href^=javascript])").count() == 0

    model.play(use("file_read", path=MARKUP), f"{MARKUP}\x1b[2J\u202e")
    run = zoo.ask("scribe")
    shows_as_text(f"run/{run['id']}", rf"{MARKUP}\u001b[2J\u202e")
    shows_as_text("authority/audit?soul=scribe", "<img src=x")
    shows_as_text("soul/scribe/runs")
    with (zoo.roots.logs / "warden.log").open("a") as log:
        log.write(f"{MARKUP}\n")
    shows_as_text("soul/warden/log")
    (zoo.shared / "wiki/odd.md").write_text(f"{MARKUP}\n\n[a](javascript:alert(3)) ![b](/static/icon.svg)")
    shows_as_text("wiki/odd.md")
    zoo.send("heartbeat", constructor={"tag": "img"}, toString=MARKUP)
    shows_as_text("signals?type=heartbeat", f"constructor: tag: img, toString: {MARKUP}")
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.createElement('p').innerHTML = '<b>'")


def test_signals_arrive_live_and_a_dropped_file_is_marked(zoo, page):
    visit(page, "signals?type=store_update&text=fresh")
    expect(page.get_by_text("No signal matches")).to_be_visible()
    zoo.send("store_update", text="fresh and signed")
    dropped = {"signal": "store_update", "from": "sage", "to": "broadcast", "data": {"text": f"fresh {MARKUP}"}}
    zoo.shared.joinpath("signals/drop.json").write_text(json.dumps(dropped | {"timestamp": 1}))
    rows = page.locator(".signals li")
    expect(rows).to_contain_text([f"unverifiedsage→broadcastfresh {MARKUP}", "✓operator→broadcastfresh and signed"])
    page.get_by_label("Verified or not").select_option("Verified")
    expect(rows).to_have_count(1)
    rows.locator("summary").click()
    page.get_by_role("link", name="Show its thread").click()
    expect(page.get_by_role("heading", name="Thread")).to_be_visible()
    expect(rows.first).to_contain_text("fresh and signed")


def test_the_keyboard_reaches_the_wiki_and_its_links_lead_on(zoo, page):
    (zoo.shared / "wiki/a start.md").write_text("See [[The End|the end]].")
    (zoo.shared / "wiki/the-end.md").write_text("# Finis")
    visit(page, "overview")
    page.keyboard.press("5")
    expect(page.get_by_role("link", name="a start")).to_be_visible()
    page.keyboard.type("/a start")
    expect(page.locator(".pages a")).to_have_count(1)
    for key in ("Escape", "j", "Enter"):
        page.keyboard.press(key)
    page.get_by_role("link", name="the end", exact=True).click()
    expect(page.get_by_role("heading", name="Finis")).to_be_visible()


def test_a_lesson_shows_its_source_and_is_retracted(zoo, page):
    zoo.call("correct", soul="scribe", text=f"Write dates with the year first. {MARKUP}")
    (lesson,) = zoo.call("lessons", query="year first")
    visit(page, "lessons")
    row = page.locator(".lessons li").filter(has_text=MARKUP)
    expect(row).to_contain_text(lesson["source"])
    press(row, "Retract")
    press(page.get_by_role("dialog"), "Retract")
    expect(row).to_have_count(0)
    assert zoo.call("lessons", query="year first") == []


def test_no_view_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 380, "height": 700})
    titles = {"overview": "Overview", "soul/scribe": "scribe", "approvals": "Approvals", "signals": "Signals"}
    for place, title in (titles | {"authority": "Authority", "wiki/log.md": "Wiki"}).items():
        visit(page, place)
        expect(page.locator(".heading h1")).to_contain_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, place
    page.set_viewport_size({"width": 1280, "height": 720})


def test_a_stopped_zoo_is_stale_and_read_only_until_it_is_back(zoo, page):
    visit(page, "soul/scribe/capabilities")
    restart = page.get_by_role("button", name="Restart")
    expect(restart).to_be_enabled()
    zoo.down()
    try:
        expect(page.get_by_text("Stale: the Zoo does not answer.")).to_be_visible()
        expect(restart).to_be_disabled()
        assert "read-only" in zoo.cli("dashboard", "--print-url").stderr
        expect(page.get_by_text("Stale: the Zoo is not running.")).to_be_visible()
        page.reload()
        expect(page.get_by_role("button", name="Revoke files")).to_be_disabled()
        zoo.up()
        expect(restart).to_be_enabled()
        expect(page.get_by_text("Stale")).to_have_count(0)
    finally:
        stop_viewer(zoo.home)


def test_a_partly_failed_duty_shows_its_cause_and_its_post_names_its_page(zoo, model, page):
    (zoo.shared / "wiki/orchard.md").write_text("publish: true\nThe orchard opens.\n")
    model.play(Raw(404, '{"error": {"message": "no such model"}}'))
    visit(page, "soul/herald")
    press(page, "Run now")
    expect(page.get_by_text("of herald partly failed").first).to_contain_text("no such model")
    expect(page.get_by_text("partial", exact=True)).to_be_visible()
    visit(page, "overview")
    expect(page.locator("strong.failed[title*='no such model']")).to_be_visible()
    visit(page, "approvals")
    expect(page.get_by_text("From wiki/orchard.md, written by you or by a program")).to_be_visible()
