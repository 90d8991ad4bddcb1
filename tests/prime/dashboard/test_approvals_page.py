"""The approvals view, in Chromium."""

import json
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import MARKUP, cancel_tasks, draft, press, visit
from tests.support.model import use
from tests.support.zoo import until


@pytest.fixture(autouse=True)
def _nothing_is_left_waiting(zoo, page):
    visit(page, "jobs")
    yield
    cancel_tasks(zoo)


def card_of(page, id):
    return page.get_by_label(f"Approval {id}", exact=True)


def held(zoo, model, page, soul, *steps):
    """Have a soul take these steps, and open the card of the call that waits."""
    model.play(*steps, "It waits.")
    (id,) = zoo.ask(soul, "See to it.")["approvals"]
    visit(page, f"approvals?id={id}")
    return page.locator(".approval").first


def posts(zoo):
    return [json.loads(row["event"])["content"] for row in zoo.rows("SELECT event FROM outbox")]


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
    assert "A second draft" in posts(zoo) and "A frist draft" not in posts(zoo)
    expect(page.locator(".approval")).to_have_count(1)
    zoo.settle()


def test_a_draft_shows_its_hidden_characters_and_is_denied_with_a_reason(zoo, model, page):
    id = draft(zoo, model, f"pay\u202eevil\u200b {MARKUP}")
    bystander = draft(zoo, model, f"pay\u202egood\u200b {MARKUP}")
    visit(page, "approvals")
    card = card_of(page, id)
    expect(card).to_contain_text(rf"pay\u202eevil\u200b {MARKUP}")
    model.reset()
    card.get_by_label("Reason for a denial").fill("Too odd.")
    card.get_by_role("button", name="Deny").dblclick(delay=100)
    expect(card).to_have_count(0)
    (row,) = zoo.rows("SELECT state, result FROM approvals WHERE id = ?", id)
    assert row["state"] == "denied" and "Too odd." in row["result"]
    assert zoo.call("deny", id=bystander)["state"] == "denied"  # It still waited, despite the double click.
    zoo.settle()


@pytest.mark.parametrize("is_by_operator", [True, False], ids=["a second click", "decided elsewhere"])
def test_no_card_slides_under_the_pointer(zoo, model, page, is_by_operator):
    first, second = (draft(zoo, model, f"Post {number} {is_by_operator}") for number in (1, 2))
    model.reset()
    visit(page, "approvals")
    button = card_of(page, first).get_by_role("button", name="Approve", exact=True).bounding_box()
    spot, place = (button["x"] + 9, button["y"] + 9), card_of(page, second).bounding_box()
    if is_by_operator:
        page.mouse.click(*spot)
    else:
        zoo.call("approve", id=first)
    expect(page.locator(".outcome")).to_contain_text("queued")
    assert card_of(page, second).bounding_box() == place
    page.mouse.click(*spot)
    press(page, "Clear the decided")
    expect(page.locator(".approval")).to_have_count(1)
    assert [post for post in posts(zoo) if post.endswith(str(is_by_operator))] == [f"Post 1 {is_by_operator}"]
    assert zoo.call("deny", id=second)["state"] == "denied"


def test_an_edit_outlasts_a_reload_and_a_lapse(zoo, model, page):
    id = draft(zoo, model, "Too hasty")
    model.reset()
    visit(page, "approvals")
    text = page.get_by_label("text", exact=True)
    text.fill("Well considered")
    page.reload()
    expect(text).to_have_value("Well considered")
    with closing(sqlite3.connect(zoo.roots.database, timeout=60)) as db, db:
        db.execute("UPDATE approvals SET expires = 1 WHERE id = ?", [id])
    expect(page.locator(".outcome")).to_contain_text("Your edit is kept")
    page.reload()
    expect(page.get_by_text("That call no longer waits")).to_be_visible()
    expect(text).to_have_value("Well considered")
    zoo.settle()
    again = draft(zoo, model, "Too hasty")
    model.reset()
    expect(card_of(page, again).get_by_label("text", exact=True)).to_have_value("Well considered")
    press(page, "Save the edit")
    expect(card_of(page, again + 1)).to_be_visible()
    assert zoo.call("deny", id=again + 1)["arguments"]["text"] == "Well considered"


def test_a_command_shows_its_source_and_why_and_is_allowed_for_a_time_by_keyboard(zoo, model, page):
    zoo.add_soul("runner")  # A soul that writes a file meanwhile would withdraw its command.
    zoo.call("grant", soul="runner", cap="shell")
    card = held(zoo, model, page, "runner", use("shell_run", command="echo one\necho two"))
    expect(card.get_by_label("command")).to_have_value("echo one\necho two")
    expect(card.locator("dd")).to_contain_text(["You asked: See to it.", "shell is on runner's approve list."])
    card.get_by_role("button", name="Allow for a time").press("Enter")
    page.get_by_role("dialog").get_by_role("combobox").select_option("10 minutes")
    page.get_by_role("dialog").get_by_role("button", name="Approve").press("Enter")
    expect(card.locator(".outcome")).to_have_text("done")
    expect(card).to_be_focused()
    (passing,) = [grant for grant in zoo.call("caps", soul="runner")[0]["grants"] if grant["preapproved"]]
    assert passing["expires"] - zoo.status()["updated"] == pytest.approx(600, abs=120)


def test_a_write_shows_its_diff_and_an_edit_of_it_is_read_first(zoo, model, page):
    (file := zoo.shared / "wiki/pears.md").write_text("Pears\nare green\n")
    zoo.call("grant", soul="scribe", cap="approve", value=["file_write"], add=True)
    card = held(zoo, model, page, "scribe", use("file_write", path="wiki/pears.md", text="Pears\nare ripe\n"))
    expect(card.locator(".diff :is(.good, .bad)")).to_have_text(["-are green", "+are ripe"])
    card.get_by_label("text", exact=True).fill("Pears\nare sweet\n")
    expect(card.get_by_role("button", name="Approve", exact=True)).to_be_disabled()
    slow = []
    page.route("**/read/approval_diff?*", lambda route, request: slow.append(route))
    press(card, "Save and review")
    expect(page.get_by_text("Your edit is saved")).to_be_visible()
    until(lambda: page.evaluate("new Promise(requestAnimationFrame)") and slow)
    expect(card.get_by_role("button", name="Approve", exact=True)).to_be_disabled()  # The diff is still the old one.
    slow[0].continue_()
    page.unroute("**/read/approval_diff?*")
    expect(card.locator(".diff .good")).to_have_text("+are sweet")
    press(card, "Approve")
    until(lambda: file.read_text() == "Pears\nare sweet\n")


def test_a_patch_of_a_file_that_has_changed_since_shows_no_diff(zoo, model, page):
    (file := zoo.shared / "wiki/figs.md").write_text("Figs\nare green\n")
    zoo.call("grant", soul="scribe", cap="approve", value=["file_write"], add=True)
    patch = use("patch", path="wiki/figs.md", old_string="green", new_string="ripe")
    card = held(zoo, model, page, "scribe", patch)
    expect(card.locator(".diff :is(.good, .bad)")).to_have_text(["-are green", "+are ripe"])
    file.write_text("Mine\nFigs\nare green\n")
    page.reload()
    expect(card.locator(".effect")).to_contain_text("the file has changed since")


def test_a_loan_is_narrowed_and_granted(zoo, model, page):
    zoo.call("grant", soul="sage", cap="access")
    wish = use("request_access", reason="To look it up.", web=["example.org"], shell=True, minutes=30)
    card = held(zoo, model, page, "sage", wish)
    expect(card.locator(".effect")).to_contain_text("run commands in its sandbox")
    card.get_by_label("shell").uncheck()
    press(card, "Save and review")
    expect(card.locator(".effect")).not_to_contain_text("run commands")
    press(card, "Grant")
    expect(card.locator(".outcome")).to_have_text("done")
    lent = [grant for grant in zoo.call("caps", soul="sage")[0]["grants"] if grant["expires"]]
    assert [(grant["cap"], grant["scope"]) for grant in lent] == [("web", ["example.org"])]


@pytest.mark.parametrize("is_trusted", [False, True], ids=["for the task", "for good"])
def test_a_leak_names_what_was_read_and_is_allowed(zoo, model, page, is_trusted):
    party = model.url.split("/")[2]
    (zoo.shared / "wiki/diary.md").write_text("Dear diary")
    zoo.call("grant", soul="scribe", cap="web", value=[party])
    fetch = [use("web_get", url=f"{model.url}/models?{number}") for number in range(3)]
    card = held(zoo, model, page, "scribe", fetch[0], use("file_read", path="wiki/diary.md"), fetch[1])
    expect(card.locator("dd").last).to_contain_text("has read private data")
    model.play(fetch[2], "Both went.")
    press(card, f"Trust {party}")
    press(page.get_by_role("dialog"), "Trust" if is_trusted else "Cancel")
    if not is_trusted:
        press(card, f"Allow {party} for the task")
    until(lambda: zoo.runs("scribe")[-1]["reply"] == "Both went.")
    assert zoo.status()["approvals"] == 0
    assert zoo.call("inspect", soul="scribe")["caps"].get("trusted") == ([party] if is_trusted else None)


def test_a_skill_shows_its_diff_and_is_written_as_shown(zoo, model, page):
    skill = f"---\nname: tides\ndescription: Reads tide tables.\n---\nOpen the table. {MARKUP}\n"
    zoo.call("grant", soul="sage", cap="own_skills")
    card = held(zoo, model, page, "sage", use("skill_manage", action="create", name="tides", content=skill))
    expect(card.locator(".diff .good").last).to_have_text(f"+Open the table. {MARKUP}")
    press(card, "Approve")
    expect(card.locator(".outcome")).to_have_text("done")
    assert (zoo.roots.hermes_home("sage") / "skills/tides/SKILL.md").read_text() == skill


def test_a_64_bit_number_is_shown_and_edited_digit_for_digit(zoo, model, page):
    id = draft(zoo, model, "With an id")
    with closing(sqlite3.connect(zoo.roots.database, timeout=60)) as db, db:  # As an MCP tool's arguments can be.
        db.execute("UPDATE approvals SET arguments = ? WHERE id = ?", ['{"input": {"id": 1234567890123456789}}', id])
    visit(page, "approvals")
    box = card_of(page, id).get_by_label("input")
    expect(box).to_have_value('{"id":1234567890123456789}')
    box.fill('{"id":1234567890123456781}')
    with page.expect_request("**/call/edit_approval") as saving:
        press(page, "Save the edit")
    assert saving.value.post_data_json["arguments"] == {"input": {"id": 1234567890123456781}}
    press(page, "Undo edits")
