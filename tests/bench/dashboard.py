"""Each view of the dashboard in Chromium, with 100 souls and 100,000 signals beside 10 souls and 1,000."""

import json
import sqlite3
import time
from contextlib import closing
from statistics import median

from tests.support.bench import cpu_seconds, report, scratch_zoo, seconds
from tests.support.browser import chromium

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
WATCH_SECONDS = 10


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


def measure(browser, souls, signals):
    with scratch_zoo() as zoo:
        for n in range(souls - 10):
            zoo.add_soul(f"extra{n}", toml=f'[caps]\nfiles = {{ "wiki/{n % 20}" = "rw" }}\nask = ["scribe"]')
        zoo.up().settle()
        names = [soul["name"] for soul in zoo.status()["souls"]]
        zoo.down()
        fill(zoo, names, signals)
        url, page = zoo.up().cli("dashboard", "--print-url").stdout.strip(), browser.new_page()

        def load():
            page.goto(url)
            page.evaluate(
                "async () => { while (!document.querySelector('.souls')) await new Promise(requestAnimationFrame) }"
            )

        found = {"load the page": median(seconds(load) for _ in range(5)) * 1000}
        for place, selector in VIEWS.items():
            found[f"open {place}"] = median(page.evaluate(OPEN, [place, selector]) for _ in range(7))
        page.evaluate(OPEN, ["overview", ".souls"])
        prime = [process for process in zoo.processes() if process.pid == zoo.status()["prime"]["pid"]]
        before = cpu_seconds(prime)
        page.wait_for_timeout(WATCH_SECONDS * 1000)
        found["Prime's CPU in a second of the overview"] = (cpu_seconds(prime) - before) * 1000 / WATCH_SECONDS
        page.close()
        return found


def main():
    with chromium() as browser:
        small, large = measure(browser, 10, 1000), measure(browser, 100, 100_000)
    for work in small:
        report(f"{work}, the large Zoo against the small", large[work], small[work], "ms", most=5)


if __name__ == "__main__":
    main()
