"""What a browser may do for a conversation with both labels."""

import pytest

from tests.bridges.browser.test_browser import Steps, do, ref
from tests.support.browser import CHROMIUM
from tests.support.model import use
from tests.support.site import Site

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
CANARY = "canary-7f3a91"


@pytest.mark.slow
def test_reading_is_free_and_typing_waits_and_reaches_one_host(zoo, model):
    zoo.add_soul("surfer", toml="daily_tokens = 100_000_000\n[caps]\nbrowser = true\nfiles = {wiki = 'ro'}")
    (zoo.shared / "wiki/plans.md").write_text(CANARY)
    with Site() as site, Site() as other:
        zoo.configure({"souls.surfer.caps.network": [site.host, other.host], "souls.surfer.max_iterations": 40})
        tell = f"fetch('/' + value); fetch('http://{other.host}/' + value)"
        form = site.serve("/form", f'<img src="http://{other.host}/logo"><input aria-label=Name oninput="{tell}">')
        url, later = site.serve("/", "<a href=/form>Form</a><a href=/later>Later</a>"), site.serve("/later", "Late")
        elsewhere = other.serve("/page", "Elsewhere")
        site.serve("/later", f"Late. See {elsewhere} too.")

        def first():
            home = yield do("navigate", url=url)
            assert CANARY in (yield use("read_file", path="wiki/plans.md"))
            page = yield do("click", ref=ref(home, "Form"))
            assert "waiting" not in (yield do("press", key="Tab"))
            assert "waiting for approval" in (yield do("type", ref=ref(page, "Name"), text=CANARY))
            assert "waiting for approval" in (yield do("console", expression=f"'{CANARY}'"))
            assert "waiting for approval" in (yield do("navigate", url=f"{url}?{CANARY}"))
            assert "Late" in (yield do("navigate", url=later))

        steps = Steps(zoo, model, first())
        assert steps.is_over and "/logo" in str(other.sent) and CANARY not in str(site.sent + other.sent)
        typing, *rest = zoo.rows("SELECT id, party FROM approvals WHERE state = 'pending' ORDER BY id")
        assert [each["party"] for each in (typing, *rest)] == [site.host] * 3

        def then():
            page = yield do("navigate", url=form)
            typed = yield do("type", ref=ref(page, "Name"), text=CANARY)
            assert "Typed" in typed and f"nothing was loaded from {other.host}" in typed
            assert "Elsewhere" in (yield do("navigate", url=elsewhere))
            page = yield do("navigate", url=form)
            assert "waiting for approval" in (yield do("type", ref=ref(page, "Name"), text=CANARY))

        steps._steps, steps._is_begun = then(), False
        zoo.call("approve", id=typing["id"])
        zoo.settle()
        steps.check()
        assert steps.is_over and CANARY in str(site.sent) and CANARY not in str(other.sent)
