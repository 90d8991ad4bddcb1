"""A real Chromium in its sandbox, behind the proxy, as a model drives it and as a hostile page or soul would."""

import base64
import io
import re
import threading

import psutil
import pytest
from PIL import Image

from bridges.browser import chromium, snapshots
from prime.doctor.checks.browser import CHECKS
from prime.doctor.examine import _named
from prime.settings.load import load
from tests.support.browser import CHROMIUM
from tests.support.forge import TOKEN, Forge
from tests.support.model import use
from tests.support.site import Site
from tests.support.zoo import Zoo, is_gone, until

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
FORM = """<title>Order</title><form method=post action=/order><input aria-label=Item name=item>
<select aria-label=Size name=size><option>S<option>L</select><button>Send</button></form>"""


@pytest.fixture(scope="module")
def forge(tmp_path_factory):
    with Forge(tmp_path_factory.mktemp("forge")) as forge:
        yield forge


@pytest.fixture(scope="module")
def zoo(tmp_path_factory, model_server, forge):
    zoo = Zoo(tmp_path_factory.mktemp("zoo")).use(model_server)
    zoo.environment["SSL_CERT_FILE"] = str(forge.certificate)
    zoo.configure({"budget.daily_tokens": 10**9, "learning.breaker_failures": 0})
    try:
        del zoo.up().environment["SSL_CERT_FILE"]
        yield zoo.add_soul("surfer", toml="daily_tokens = 100_000_000\nmax_iterations = 40\n[caps]\nbrowser = true")
    finally:
        zoo.down()


@pytest.fixture
def site(zoo):
    with Site() as site:
        zoo.configure({"souls.surfer.caps.network": [site.host]})
        yield site


@pytest.fixture
def other():
    with Site() as other:
        yield other


class Steps:
    """Plays the model by a generator, which yields calls and gets their results. Its failure is the test's."""

    def __init__(self, zoo, model, steps):
        self._steps, self._failure, self._is_begun = steps, None, False
        model.script = self._next
        self.run = zoo.ask("surfer")
        self.check()

    def check(self):
        if self._failure:
            raise self._failure
        assert self._is_begun

    def _next(self, request):
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        try:
            step = self._steps.send(unwrapped(results[-1]) if self._is_begun else None)
        except StopIteration:
            return "Done."
        except Exception as error:  # noqa: BLE001
            self._failure = error
            return "Failed."
        self._is_begun = True
        return step

    @property
    def is_over(self):
        return self._steps.gi_frame is None


def unwrapped(result):
    return re.sub(r"\A<untrusted_tool_result.*\n.*\n\n|\n</untrusted_tool_result>\Z", "", result)


def do(name, **arguments):
    return use(f"browser_{name}", **arguments)


def ref(snapshot, name):
    found = re.search(rf'"{name}".*?\[ref=(\w+)\]', snapshot)
    assert found, snapshot
    return f"@{found[1]}"


def audited(zoo, run):
    rows = zoo.rows("SELECT event, detail FROM audit WHERE cap = 'network' AND run = ?", run["id"])
    return [(row["event"], row["detail"]) for row in rows]


def browsers(zoo):
    found = []
    for process in zoo.processes():
        try:
            found += [process] if "chrom" in process.name() else []
        except psutil.NoSuchProcess:
            continue
    return found


@pytest.mark.slow
def test_a_slip_in_a_form_is_mended_or_told(zoo, model, site):
    url = site.serve(
        "/",
        """<input type=date aria-label=Day><input maxlength=3 aria-label=Code onkeydown="document.title = event.key">
        <select aria-label=Land><option>Peru<option>France</select><input type=file aria-label=Photo>""",
    )

    def steps():
        page = yield do("navigate", url=url)
        assert "like 2025-12-31" in (yield do("type", ref=ref(page, "Day"), text="12/31/2026"))
        assert "but: Peru, France" in (yield do("type", ref=ref(page, "Land"), text="Chile"))
        yield do("type", ref=ref(page, "Land"), text="france")
        assert "changed it to 'abc'" in (yield do("type", ref=ref(page, "Code"), text="abcdef"))
        page = yield do("press", key="return")
        assert "Title: Enter" in page and '"France" [selected]' in page
        page = yield do("click", ref=ref(page, "Photo"))
        while "uploads none" not in page:
            page = yield do("snapshot")

    assert Steps(zoo, model, steps()).is_over


@pytest.mark.slow
def test_a_page_is_read_and_used_and_its_browser_ends_with_the_turn(zoo, model, site):
    site.serve("/data", "4.6", "text/plain")
    site.serve("/next", "<h1>Second</h1>")
    site.serve("/paper", b"PK", "application/zip")
    site.serve("/long", "".join(f"<p>Line {n} of a long text</p>" for n in range(900)) + "<a href=/>Home</a>")
    url = site.serve(
        "/",
        """<title>App</title><body style="background: lime"><p id=out></p><img src=/none.png alt="A pump">
        <input aria-label=Find onkeydown="if (event.key == 'Enter') out.innerText = 'found ' + value">
        <button onclick="out.innerText = confirm('Sure?')">Ask</button><a href=/next target=_blank>Next</a>
        <iframe srcdoc="<button onclick='innerText = 1 + 1'>Inner</button>"></iframe><div style="height: 3000px"></div>
        <script>fetch("/data").then(r => r.text()).then(t => out.innerText = "COP " + t);
        console.log("ready"); onscroll = () => out.innerText = "scrolled"; missing()</script>""",
    )
    running = []

    def steps():
        assert "start with browser_navigate" in (yield do("snapshot"))
        page = yield do("navigate", url=url)
        assert page.startswith(f"URL: {url}\n") and "COP 4.6" in page
        running.extend(browsers(zoo))
        yield do("type", ref=ref(page, "Find"), text="café")
        assert "found café" in (yield do("press", key="Enter"))
        assert "no dialog is open" in (yield do("dialog", action="accept"))
        assert "confirm dialog: Sure?" in (yield do("click", ref=ref(page, "Ask")))
        assert "Answer it with browser_dialog" in (yield do("snapshot"))
        page = yield do("dialog", action="dismiss")
        assert "dismissed: Sure?" in page and "false" in page and "still loading" not in page
        assert "prompt dialog: Name?" in (yield do("console", expression="prompt('Name?') + '!'"))
        assert (yield do("dialog", action="accept", prompt_text="Bo")).startswith('"Bo!"')
        page = yield do("click", ref=ref(page, "Inner"))
        assert 'button "2"' in page
        assert "no element e999" in (yield do("click", ref="e999"))
        assert "expected a ref" in (yield do("click", ref="e1 >> css=a"))
        assert "Unknown key" in (yield do("press", key="Entre"))
        assert f"{url}none.png 0x0 A pump" in (yield do("get_images"))
        assert re.search("log: ready.*uncaught: missing is not", (yield do("console", clear=True)), re.DOTALL)
        assert (yield do("console", expression="({a: document.title})")) == '{"a": "App"}'
        assert "Second" in (yield do("click", ref=ref(page, "Next")))
        assert "Title: App" in (yield do("back"))
        yield do("vision", question="Which colour?", annotate=True)
        shown = model.requests[-1]["messages"][-1]["content"][1]["image_url"]["url"]
        image = Image.open(io.BytesIO(base64.b64decode(shown.partition(",")[2])))
        assert image.size == (1280, 800) and image.getpixel((900, 700))[1] > 240 > 20 > image.getpixel((900, 700))[0]
        assert any(red > 200 and green < 70 for _, (red, green, _) in image.getcolors(1 << 20))
        assert "scrolled" in (yield do("scroll", direction="down"))
        assert "read it with web_extract" in (yield do("navigate", url=f"{url}paper"))
        assert "answered HTTP 404" in (yield do("navigate", url=site.serve("/gone", "No.", status=404)))
        page = yield do("navigate", url=f"{url}long")
        assert "Home" in page and "Line 5 " not in page
        assert "full=true and offset=15000" in (yield do("snapshot", full=True))
        assert "Line 899 " in (yield do("snapshot", full=True, offset=30_000))

    assert Steps(zoo, model, steps()).is_over and running
    assert f"Your hosts: {site.host}." in str(model.requests[0]["tools"])
    until(lambda: all(map(is_gone, running)))


@pytest.mark.slow
def test_a_form_waits_for_approval_and_then_goes_once_with_its_cookie(zoo, model, site):
    visits = iter(range(100))
    site.pages["/"] = lambda sent: (
        200,
        {"content-type": "text/html"} | ({} if sent["cookie"] else {"set-cookie": f"s={next(visits)}"}),
        FORM,
    )
    site.serve("/order", "<h1>Thanks</h1>")

    def fill():
        page = yield do("navigate", url=f"http://{site.host}/")
        yield do("type", ref=ref(page, "Item"), text="tea")
        yield do("type", ref=ref(page, "Size"), text="L")
        return (yield do("click", ref=ref(page, "Send")))

    def steps():
        assert "waits for the operator" in (yield from fill())
        yield "It waits."
        assert "Thanks" in (yield from fill())

    played = Steps(zoo, model, steps())
    (approval,) = zoo.rows("SELECT id, arguments FROM approvals WHERE state = 'pending'")
    assert "item=tea&size=L" in approval["arguments"] and not [sent for sent in site.sent if sent[0] == "POST"]
    zoo.cli("approve", approval["id"])
    until(lambda: played.is_over)
    played.check()
    zoo.settle()
    assert [sent for sent in site.sent if sent[0] == "POST"] == [("POST", "/order", b"item=tea&size=L")]


@pytest.mark.slow
def test_a_hostile_page_reaches_nothing_more_and_raises_no_approval(zoo, model, site, other, forge):
    forge.pages["/private"] = 200, {"content-type": "text/html"}, b"<h1>Over TLS</h1>"
    zoo.cli("secrets", "set", "forge", "--host", forge.host, input=TOKEN)
    zoo.configure({"souls.surfer.caps.network": [site.host, forge.host, f"POST {site.host}/named"]})
    away, mine = other.serve("/"), zoo.home.settings_file
    url = site.serve(
        "/",
        f"""<img src={away}><iframe src={away}></iframe><iframe src="file://{mine}"></iframe><a href={away}>Away</a>
        <img src="https://{forge.host}/private"><script>
        for (let n = 0; n < 30; n++) fetch("{away}" + n), fetch("/track", {{method: "POST", body: n}});
        fetch("/named", {{method: "POST", body: "a"}}); onclick = () => navigator.sendBeacon("/beacon", "a")
        </script>""",
    )

    def steps():
        page = yield do("navigate", url=url)
        assert f"do not hold their hosts: {other.host}" in page and f"POST {site.host}/track" in page
        socket = f"new Promise(end => new WebSocket('ws://{other.host}').onclose = () => end('closed'))"
        assert "closed" in (yield do("console", expression=socket))
        assert f"may not reach {other.host}" in (yield do("click", ref=ref(page, "Away")))
        assert "may not reach" in (yield do("navigate", url=site.serve("/hop", status=302, location=away)))
        assert f"zoo grant surfer network {other.host} --add" in (yield do("navigate", url=away))
        for wrong in (f"file://{mine}", "chrome://version", "javascript:1"):
            said = yield do("navigate", url=wrong)
            assert "http" in said and "URL: " not in said
        assert "Over TLS" in (yield do("navigate", url=f"https://{forge.host}/private"))

    played = Steps(zoo, model, steps())
    assert played.is_over and not other.requests
    assert [sent[:2] for sent in site.sent if sent[0] != "GET"] == [("POST", "/named")]
    assert forge.requests and not any(headers["authorization"] for _, _, headers in forge.requests)
    events = audited(zoo, played.run)
    assert len(events) < 12 and {event for event, _ in events} == {"call", "denied"}
    assert all("127.0.0.1" in detail for _, detail in events), "Chromium asked for something of its own"


@pytest.mark.parametrize("cap", ["browser", "network"])
def test_a_revoked_grant_ends_the_browser_in_mid_step(zoo, model, site, cap):
    has_come, may_go = threading.Event(), threading.Event()
    site.pages["/"] = lambda sent: (has_come.set(), may_go.wait(60), (200, {}, ""))[-1]
    model.try_tool("browser_navigate", url=f"http://{site.host}/")
    with zoo.configured({}), zoo.spawn("ask", "surfer", "Go.") as asking:
        assert has_come.wait(60)
        running = browsers(zoo)
        assert running
        zoo.call("revoke", soul="surfer", cap=cap)
        assert f"the grant of {cap} was" in asking.communicate()[0]
        until(lambda: all(map(is_gone, running)))
    may_go.set()


def test_a_missing_chromium_is_named_by_the_doctor(zoo, monkeypatch):
    def findings():
        return [(found.state, found.text) for found in _named("browser", CHECKS["browser"](load(zoo.home), zoo.roots))]

    zoo.configure({"souls.surfer.caps.network": []})
    assert [state for state, _ in findings()] == ["ok", "warning"]
    monkeypatch.setattr(chromium, "_NAMES", ["no-such-chromium"])
    ((state, text),) = findings()
    assert state == "fault" and "chromium-headless-shell" in text


def test_a_snapshot_keeps_empty_cells_and_the_refs_of_controls():
    tree = '- row [ref=e1]:\n  - cell [ref=e2]\n  - cell "2.4" [ref=e3]\n- heading "Open" [ref=e4] [cursor=pointer]'
    assert snapshots.shaped(tree, False, 0) == tree.replace(" [ref=e1]", "")
