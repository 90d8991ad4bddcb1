"""The dashboard in Chromium: 100 souls and 100,000 signals, beside 10 and 1,000, and beside Hermes' own page."""

import json
import socket
import sqlite3
import time
from contextlib import closing, contextmanager
from functools import partial
from itertools import starmap
from statistics import median

import psutil

from tests.bench.against_hermes import HERMES, stock
from tests.support.bench import cpu_seconds, go_offline, report, scratch_zoo
from tests.support.browser import chromium
from tests.support.model import ScriptedModel
from tests.support.zoo import until

# A view's address, and what is there once it is drawn.
VIEWS = {
    "overview": ".souls",
    "signals": ".signals",
    "signals?text=nowhere": ".filters + .empty",
    "soul/scribe": ".runs",
    "authority": ".graph",
    "authority/audit": ".audit:has(tr:nth-child(50))",
}
OPEN = """async ([place, selector]) => {
    const show = async (place, selector) => {
        location.hash = `#/${place}`;
        while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
    };
    await show("nowhere", ".view > .empty");
    const start = performance.now();
    await show(place, selector);
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return performance.now() - start;
}"""
ARRIVAL = """async (selector) => {
    while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
    return performance.now();
}"""
ROUNDS = 7
WATCH_SECONDS = 10
HERMES_PORT = 9119  # In a network namespace of this script's own.


def fill(zoo, souls, signals):
    """A day of history: a run for every five signals and an audit entry for each, spread over the souls."""
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :count) "
    at, soul = ":now - 86400 + 86400.0 * i / :count", "json_extract(:souls, '$[' || (i % :kinds) || ']')"
    values = {"now": time.time(), "souls": json.dumps(souls), "kinds": len(souls), "count": signals}
    with closing(sqlite3.connect(zoo.roots.database)) as db, db:
        same = "type, recipient, timestamp, data, event, principal, origin, hops"
        db.execute(
            f"""{numbers} INSERT INTO signals (id, thread, received, sender, {same})
            SELECT hex(randomblob(32)), hex(randomblob(32)), {at}, {soul}, {same}
            FROM n, (SELECT * FROM signals WHERE type = 'task_complete' LIMIT 1)""",
            values,
        )
        db.execute("UPDATE mirrored SET seq = (SELECT max(seq) FROM signals)")
        db.execute(
            f"""{numbers} INSERT INTO audit (at, soul, event, cap, method, detail, hash)
            SELECT {at}, {soul}, 'call', 'files', 'file_read', 'wiki/log.md', hex(randomblob(32)) FROM n""",
            values,
        )
        db.execute(
            f"""{numbers}
            INSERT INTO runs (soul, trigger, kind, signal, thread, attempt, missed, started, ended, outcome)
            SELECT {soul}, 'signal', 'notice', '', '', 1, 0, {at}, {at} + 1, 'ok' FROM n""",
            values | {"count": signals // 5},
        )


@contextmanager
def filled_zoo(souls, signals):
    with scratch_zoo() as zoo:
        for n in range(souls - 10):
            zoo.add_soul(f"extra{n}", toml=f'[caps]\nfiles = {{ "wiki/{n % 20}" = "rw" }}\nask = ["scribe"]')
        zoo.up().settle()
        names = [soul["name"] for soul in zoo.status()["souls"]]
        zoo.down()
        fill(zoo, names, signals)
        zoo.url = zoo.up().cli("dashboard", "--print-url").stdout.strip()
        yield zoo


@contextmanager
def hermes_dashboard():
    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", HERMES_PORT)) == 0

    with stock(ScriptedModel(), [*HERMES, "dashboard", "--skip-build", "--no-open", "--port", str(HERMES_PORT)]):
        until(is_up, 180)
        yield f"http://127.0.0.1:{HERMES_PORT}/"


def in_turns(*measures):
    """The median of each. They take turns, so that other work on the machine slows them alike."""
    return map(median, zip(*([measure() for measure in measures] for _ in range(ROUNDS)), strict=True))


def load(browser, url, selector):
    """From a new profile, with nothing cached, until `selector` is there."""
    with browser.new_page() as page:
        page.goto(url, wait_until="commit")
        return page.evaluate(ARRIVAL, selector)


def watching(page, zoo):
    """Prime's milliseconds of CPU in each second of an open overview."""
    prime = [psutil.Process(zoo.status()["prime"]["pid"])]
    page.evaluate(OPEN, ["overview", ".souls"])
    before = cpu_seconds(prime)
    page.wait_for_timeout(WATCH_SECONDS * 1000)
    return (cpu_seconds(prime) - before) * 1000 / WATCH_SECONDS


def main():
    go_offline()
    with chromium() as browser, filled_zoo(100, 100_000) as large, filled_zoo(10, 1000) as small:
        with hermes_dashboard() as hermes:
            places = [(zoo.url, part) for zoo in (small, large) for part in (".souls", ".timeline")]
            *ours, menu = in_turns(*(partial(load, browser, *place) for place in [*places, (hermes, "nav a")]))
        for name, first, whole in (("small", *ours[:2]), ("large", *ours[2:])):
            report(f"First screen of the {name} Zoo, against Hermes' dashboard showing its menu", first, menu, "ms", 1)
            report("  With every soul and its day of runs, against the same", whole, menu, "ms", 1)
        pages = {browser.new_page(): zoo for zoo in (large, small)}
        for page, zoo in pages.items():
            page.goto(zoo.url)
        for view in VIEWS.items():
            times = in_turns(*(partial(page.evaluate, OPEN, list(view)) for page in pages))
            report(f"Opening {view[0]}, the large Zoo against the small", *times, "ms", most=5)
        report("Prime's CPU in a second of the overview, likewise", *starmap(watching, pages.items()), "ms", most=5)


if __name__ == "__main__":
    main()
