"""Whether the souls that hold the browser can use it. Nothing is started."""

from bridges.browser.chromium import find_chromium
from bridges.host.paths import Roots
from prime.doctor.examine import Findings
from prime.settings.schema import Settings


def _browser(settings: Settings, roots: Roots) -> Findings:
    holders = {name: dict(soul.caps) for name, soul in settings.fleet.items() if dict(soul.caps)["browser"]}
    if holders:
        yield "ok", f"it is {find_chromium()}"
    for name, caps in holders.items():
        if not caps["network"]:
            yield "warning", f"{name} holds no host for it; run `zoo grant {name} network HOST --add`"


CHECKS = {"browser": _browser}
