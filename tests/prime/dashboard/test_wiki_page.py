"""The wiki view, in Chromium."""

import random
import re

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import press, visit

CHART = """flowchart TD; %% A remark.
  order[An order] -->|"paid #35;1"| check{In stock?}
  check -- yes --> pack & bill[(Ledger<br/>2026)]
  check -. no .-> order
  subgraph store [Warehouse]
    pack([Pack]):::busy ==> ship@{ shape: circle, label: "Ship" }
  end
  store --o done; done --> done
  classDef busy fill:#f9f
  click done "https://a.example"
"""

# Gives the faults of each chart: two boxes or labels that overlap, a text wider than its box, a line with no place.
FAULTS = """() => [...document.querySelectorAll(".flowchart svg")].flatMap((svg) => {
  const boxes = [...svg.querySelectorAll(".shape, .words")].map((g) => [g, g.firstChild.getBoundingClientRect()]);
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return [
    ...boxes.filter(([g, a]) => boxes.some(([other, b]) => other !== g && meet(a, b))),
    ...boxes.filter(([g, a]) => g.lastChild.getBoundingClientRect().width > a.width),
    ...[[svg]].filter(() => /NaN|undefined|Infinity/.test(svg.outerHTML)),
  ].map(([g]) => `${g.textContent} in ${svg.closest("figure").querySelector("pre").textContent}`);
})"""


def put(zoo, path, text):
    file = zoo.shared / "wiki" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def fenced(*charts):
    return "".join(f"```mermaid\n{chart}\n```\n" for chart in charts)


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 380, "height": 700})
    yield page
    page.set_viewport_size({"width": 1280, "height": 720})


@pytest.mark.slow
def test_the_keyboard_reaches_the_wiki_and_its_links_lead_on(zoo, page):
    put(zoo, "a start.md", "See [[The End|the end]].")
    put(zoo, "the-end.md", "# Finis")
    visit(page, "overview")
    page.keyboard.type("gw")
    expect(page.get_by_role("link", name="a start")).to_be_visible()
    page.keyboard.type("/see the end]]")
    expect(page.locator(".pages a")).to_have_count(1)
    for key in ("Escape", "j", "Enter"):
        page.keyboard.press(key)
    page.get_by_role("link", name="the end", exact=True).click()
    expect(page.get_by_role("heading", name="Finis")).to_be_visible()


def test_a_search_finds_part_of_a_word_and_opens_its_page_there(zoo, page):
    put(zoo, "trips/alps.md", "Filler.\n\n" * 200 + "The **Überquerung** took a day.")
    visit(page, "wiki/gone.md")
    expect(page.get_by_text("There is no such page")).to_be_visible()
    page.get_by_label("Search pages").fill("überq")
    page.get_by_role("link", name="alps trips/ The Überquerung took a day.").click()
    expect(page.locator("article .target")).to_have_text("The Überquerung took a day.")
    expect(page.locator("article .target")).to_be_in_viewport()


def test_the_links_that_scribe_accepts_lead_on_and_its_comments_do_not_show(zoo, page):
    put(zoo, "projects/alpha/plan.md", "Filler.\n\n" * 200 + "## Next steps")
    put(zoo, "C# notes.md", "# Sharp\n\n[[alpha/plan#Next steps|the plan]] [[C# notes]] [[Lost]] %%aside%%")
    assert "1 broken link.\nwiki/C# notes.md: [[Lost]]" in zoo.run("scribe")["reply"]
    visit(page, "wiki/index.md")
    article = page.locator("article")
    expect(article).to_contain_text("Broken links")
    expect(article).not_to_contain_text("Scribe rewrites")
    article.get_by_role("link", name="Sharp").click()
    expect(article.locator("p")).to_have_text("the plan C# notes Lost")
    expect(article.get_by_role("link")).to_have_text(["the plan", "C# notes"])
    article.get_by_role("link", name="the plan").click()
    expect(page.get_by_role("heading", name="Next steps")).to_be_in_viewport()


def test_cartographers_map_is_drawn(zoo, page):
    zoo.run("cartographer")
    visit(page, "wiki/maps/fleet.md")
    chart = page.get_by_role("img", name="Flowchart").first
    expect(chart.locator(".wire").filter(has_text=re.compile("^scribe writes → wiki$"))).to_have_count(1)
    expect(page.get_by_text("flowchart LR").first).to_be_hidden()
    assert page.evaluate(FAULTS) == []
    chart.locator(".shape").filter(has_text="scribe").hover()
    lit = chart.locator(".wire:not(.faint)").all_text_contents()
    assert lit and all(line.startswith("scribe ") for line in lit)


def test_a_persons_flowchart_is_drawn_and_other_diagrams_are_source(zoo, page):
    put(zoo, "charts.md", fenced(CHART, "sequenceDiagram\nA->>B: hi", "graph LR\na --> b\nb --> [", "graph"))
    visit(page, "wiki/charts.md")
    expect(page.locator(".wire title")).to_have_text(
        [
            "An order paid #1 → In stock?",
            "In stock? yes → Pack",
            "In stock? yes → Ledger 2026",
            "In stock? no → An order",
            "Pack → Ship",
            "Warehouse → done",
            "done → done",
        ]
    )
    expect(page.locator("figcaption")).to_contain_text(["Only flowcharts", "Line 3 of this", "is empty"])
    expect(page.get_by_text("A->>B: hi")).to_be_visible()
    group, pack, order = (
        page.locator("svg g:not(.wire)", has_text=t).bounding_box() for t in ("Ware", "Pack", "order")
    )
    assert order["y"] < group["y"] < pack["y"] < pack["y"] + pack["height"] < group["y"] + group["height"]
    assert group["x"] < pack["x"] < pack["x"] + pack["width"] < group["x"] + group["width"]


def test_no_boxes_overlap_in_any_flowchart(zoo, page):
    pick = random.Random(1).choice
    ends = [*"abcdef", "g{Which one?}", "h((Round))", "i[A long label that has to be wrapped in two]", "s1", "s2"]
    lines = [" --> ", " -->|label| ", " <-.-> ", " ~~~ ", " & ", "\n", "\nsubgraph s1\n", "\nsubgraph s2\n", "\nend\n"]
    bodies = ("".join(pick(ends) + pick(lines) for _ in range(pick(range(25)))) for _ in range(60))
    put(zoo, "random.md", fenced(*(f"graph {pick(['TD', 'BT', 'LR', 'RL'])}\n{body}z" for body in bodies)))
    visit(page, "wiki/random.md")
    expect(page.get_by_role("img", name="Flowchart")).to_have_count(60)
    assert page.evaluate(FAULTS) == []


def test_every_entry_of_a_long_log_is_reached(zoo, page):
    entries = [f"2026-01-01 12:00 alert from sentry: entry {number} of a log that is long" for number in range(2600)]
    put(zoo, "log/old.md", "".join(f"- {entry}\n" for entry in entries))
    visit(page, "wiki/log/old.md")
    pager, seen = page.get_by_label("Parts").first, []
    for part in range(1, 5):
        expect(pager).to_contain_text(f"Part {part} of 4")
        seen += page.locator("article li").all_text_contents()
        pager.get_by_text("Next").click()
    assert seen == entries


def test_a_phone_reaches_every_folder_from_above_the_article(zoo, phone):
    for number in range(400):
        put(zoo, f"daily/day {number}.md", f"# Day {number}")
    put(zoo, "zebra/last.md", fenced("graph LR\n" + " --> ".join("abcdefghijklmnop")))
    visit(phone, "wiki/daily/day 0.md")
    expect(phone.get_by_role("heading", name="Day 0", exact=True)).to_be_in_viewport()
    expect(phone.get_by_label("Search pages")).to_be_in_viewport()
    press(phone, "All pages")
    phone.get_by_role("link", name="day 399").click()
    expect(phone.get_by_role("heading", name="Day 399", exact=True)).to_be_in_viewport()
    press(phone, "All pages")
    phone.locator("summary", has_text="zebra").click()
    phone.get_by_role("link", name="last").click()
    expect(phone.get_by_role("img", name="Flowchart")).to_be_in_viewport()
    assert phone.evaluate("document.documentElement.scrollWidth") <= 380
