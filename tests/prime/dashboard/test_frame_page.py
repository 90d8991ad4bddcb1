"""What every view shares, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from prime.dashboard.access import stop_viewer
from tests.support.dashboard import MARKUP, press, visit
from tests.support.model import use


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


def test_the_menu_leads_to_every_view_on_a_phone_and_none_is_wider(page):
    def fits(title):
        expect(page.locator(".heading h1")).to_contain_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, title

    names = [re.sub(r"\d", "", name) for name in page.locator("aside nav a").all_text_contents()]
    assert {"Overview", "Wiki"} < set(names)
    page.set_viewport_size({"width": 380, "height": 700})
    for name in names:
        page.get_by_role("button", name="Menu").click()
        page.locator("aside nav").get_by_role("link", name=name).click()
        fits(name)
        expect(page.locator("aside nav")).to_be_hidden()
    visit(page, "soul/scribe")
    fits("scribe")
    page.set_viewport_size({"width": 1280, "height": 720})


def test_a_wrong_address_and_a_lost_call_are_explained_in_plain_words(page):
    visit(page, "run/seven")
    expect(page.get_by_role("alert")).to_have_text("This address is wrong: id must be a whole number")
    visit(page, "soul/scribe")
    page.route("**/api/call/restart", lambda route: route.abort(), times=1)
    press(page, "Restart")
    expect(page.locator(".toast.bad")).to_contain_text("Prime does not answer.")


def test_numbers_are_written_as_the_browser_would(page):
    spell = """async (numbers) => {
        const { compact, whole } = await import("/static/format.js");
        const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
        const ours = numbers.map((number) => [compact(number), whole(number)]);
        return [ours, numbers.map((number) => [short.format(number), number.toLocaleString("en")])];
    }"""
    ours, browsers = page.evaluate(spell, [0, 7, 999, 1000, 1650, 99_949, 999_949, 999_951, 1_250_000, 10**9, 10**12])
    assert ours == browsers


def test_a_view_that_was_never_opened_is_drawn_once_prime_is_gone(zoo, page):
    visit(page, "overview")
    with page.expect_request_finished(lambda request: request.url.endswith("/views/soul.js")):
        page.reload()
    page.evaluate("import('/static/views/soul.js').then(() => {})")  # Waits for what that imports.
    page.route("**", lambda route: route.abort())
    try:
        page.get_by_role("link", name="warden").first.click()
        expect(page.locator(".facts")).to_contain_text(zoo.soul("warden")["npub"])
    finally:
        page.unroute("**")
    expect(page.get_by_text("Stale")).to_have_count(0)


def test_a_stopped_zoo_is_stale_and_read_only_until_it_is_back(zoo, page):
    visit(page, "overview")
    expect(page.locator(".souls")).to_be_visible()
    visit(page, "soul/scribe/capabilities")
    expect(page.locator(".caps")).to_be_visible()
    restart = page.get_by_role("button", name="Restart")
    expect(restart).to_be_enabled()
    npub = zoo.soul("warden")["npub"]
    zoo.down()
    try:
        expect(page.get_by_text("Stale: the Zoo does not answer.")).to_be_visible()
        expect(restart).to_be_disabled()
        log = (zoo.roots.logs / "prime.log").read_text()
        assert "Prime is up" in log and "Traceback" not in log and "ERROR" not in log
        visit(page, "overview")
        page.get_by_role("link", name="warden").first.click()
        expect(page.locator(".facts")).to_contain_text(npub)
        page.go_back()
        expect(page.locator(".timeline")).to_have_count(10)
        page.go_back()
        expect(page.get_by_role("button", name="Revoke files")).to_be_disabled()
        assert "read-only" in zoo.cli("dashboard", "--print-url").stderr
        expect(page.get_by_text("Stale: the Zoo is not running.")).to_be_visible()
        page.reload()
        expect(page.get_by_role("button", name="Revoke files")).to_be_disabled()
        zoo.up()
        expect(restart).to_be_enabled()
        expect(page.get_by_text("Stale")).to_have_count(0)
    finally:
        stop_viewer(zoo.home)
