"""The lessons view, in Chromium."""

from playwright.sync_api import expect

from tests.support.dashboard import MARKUP, press, visit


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


def test_a_lesson_is_found_by_what_its_row_shows(zoo, page):
    tables, tea = "Über jeder Tabelle steht ein Titel.", "Brew the tea for three minutes."
    zoo.call("correct", soul="scribe", text=tables)
    zoo.call("correct", soul="sage", text=tea)
    visit(page, "lessons")
    for typed, shown in {"über": tables, "correcting sage": tea, "abell": tables, "the tea for": tea}.items():
        page.get_by_label("Search lessons").fill(typed)
        expect(page.locator(".lessons .said")).to_have_text([shown])
