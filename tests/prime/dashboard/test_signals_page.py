"""The signals view, in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import MARKUP, visit


@pytest.mark.slow
def test_signals_arrive_live_and_a_dropped_file_is_marked(zoo, page):
    visit(page, "signals?type=store_update&text=fresh")
    expect(page.get_by_text("No signal matches")).to_be_visible()
    zoo.send("store_update", text="fresh and signed")
    dropped = {"signal": "store_update", "from": "sage", "to": "broadcast", "data": {"text": f"fresh {MARKUP}"}}
    zoo.shared.joinpath("signals/drop.json").write_text(json.dumps(dropped | {"timestamp": 1}))
    rows = page.locator(".signals li")
    expect(rows).to_contain_text([f"unverifiedsage→broadcastfresh {MARKUP}", "✓operator→broadcastfresh and signed"])
    page.get_by_label("Search signals").fill("fresh unverif")
    expect(rows).to_contain_text(["unverified"])
    expect(rows).to_have_count(1)
    page.get_by_label("Search signals").fill("fresh")
    expect(rows).to_have_count(2)
    page.get_by_label("Verified or not").select_option("Verified")
    expect(rows).to_have_count(1)
    rows.locator("summary").click()
    page.get_by_role("link", name="Show its thread").click()
    expect(page.get_by_role("heading", name="Thread")).to_be_visible()
    expect(rows.first).to_contain_text("fresh and signed")


def test_a_signal_is_found_by_what_its_row_shows(zoo, page):
    zoo.send("heartbeat", text="Über **den** Wolken")
    zoo.send("heartbeat", disk="sda", free=[7, 8])
    visit(page, "signals?type=heartbeat")
    clouds, disk = "Über den Wolken", "disk: sda, free: 7, 8"
    for typed, shown in {
        "über": clouds,
        disk: disk,
        clouds: clouds,
        "operator → broadcast sd": disk,
        "olk": clouds,
        "HEARTb sda": disk,
    }.items():
        page.get_by_label("Search signals").fill(typed)
        expect(page.locator(".gist")).to_have_text([shown])


def test_a_long_signal_opens_as_markdown(zoo, page):
    zoo.send("heartbeat", text=f"# Report\n\n<!-- aside -->\n- **one**\n- {MARKUP}", files=["a/__init__.py"])
    visit(page, "signals?type=heartbeat&text=report")
    page.get_by_text("Report one").click()
    expect(page.locator(".more li")).to_have_text(["one", MARKUP, "a/__init__.py"])
    expect(page.get_by_role("heading", name="Report")).to_be_visible()
    expect(page.locator(".signals")).not_to_contain_text("aside")


def test_older_signals_are_a_page_away(zoo, page):
    for number in range(102):
        zoo.send("heartbeat", text=f"tick {number}")
    visit(page, "signals?type=heartbeat&text=tick")
    expect(page.locator(".gist")).to_have_count(100)
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".gist")).to_have_text(["tick 1", "tick 0"])
