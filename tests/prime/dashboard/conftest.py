"""The page in real Chromium, against the running Zoo that a file's tests share."""

import pytest

from tests.support.browser import CHROMIUM, chromium

# Firefox cannot be told to emulate these, as Playwright does by default.
AS_THE_BROWSER_IS = dict.fromkeys(("color_scheme", "reduced_motion", "forced_colors", "contrast"), "null")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def tab(browser, zoo):
    zoo.configure({"souls.herald.caps.publish": [1], "souls.herald.daily_tokens": 10**8})
    tab = browser.new_page(**AS_THE_BROWSER_IS)
    tab.set_default_timeout(60_000)
    tab.goto(zoo.cli("dashboard", "--print-url").stdout.strip())
    return tab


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
