"""The wiki view, in Chromium."""

from playwright.sync_api import expect

from tests.support.dashboard import visit


def test_the_keyboard_reaches_the_wiki_and_its_links_lead_on(zoo, page):
    (zoo.shared / "wiki/a start.md").write_text("See [[The End|the end]].")
    (zoo.shared / "wiki/the-end.md").write_text("# Finis")
    visit(page, "overview")
    page.keyboard.type("gw")
    expect(page.get_by_role("link", name="a start")).to_be_visible()
    page.keyboard.type("/a start")
    expect(page.locator(".pages a")).to_have_count(1)
    for key in ("Escape", "j", "Enter"):
        page.keyboard.press(key)
    page.get_by_role("link", name="the end", exact=True).click()
    expect(page.get_by_role("heading", name="Finis")).to_be_visible()
