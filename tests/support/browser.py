"""Real Chromium and Firefox, from the PATH."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# The first is the same engine without the desktop browser around it, and far quicker to start.
CHROMIUM = next(filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None)
FIREFOX = shutil.which("firefox-esr")
_QUIET_FIREFOX = {
    "network.dns.disabled": True,  # So whatever is not listed below finds no host.
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "browser.region.update.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}
_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[f"--disable-{what}" for what in _QUIET])


@contextmanager
def firefox():
    """Debian's own build, which Playwright drives by WebDriver BiDi."""
    with sync_playwright() as playwright:
        options = {"channel": "moz-firefox", "executable_path": FIREFOX, "firefox_user_prefs": _QUIET_FIREFOX}
        with playwright.firefox.launch(**options) as browser:
            yield browser
