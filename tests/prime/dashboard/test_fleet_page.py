"""The overview, a soul, a run and authority, in Chromium."""

from playwright.sync_api import expect

from tests.support.dashboard import press, visit
from tests.support.model import Raw, use
from tests.support.zoo import until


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
