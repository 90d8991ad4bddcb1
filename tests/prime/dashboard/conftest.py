"""The page in real Chromium, against the running Zoo that a file's tests share."""

import pytest

from tests.support.browser import CHROMIUM, chromium


@pytest.fixture(scope="module")
def tab(zoo):
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    zoo.configure({"souls.herald.caps.publish": [1], "souls.herald.daily_tokens": 10**8})
    with chromium() as browser:
        tab = browser.new_page(reduced_motion="reduce")
        tab.set_default_timeout(60_000)
        tab.goto(zoo.cli("dashboard", "--print-url").stdout.strip())
        yield tab


@pytest.fixture
def page(tab):
    """Fails its test on a script error, a breach of the CSP, a pop-up, or a request to another origin."""
    tab.evaluate("document.querySelectorAll('.toast').forEach((toast) => toast.click())")  # An earlier test's.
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
