"""A whole job of research through `zoo`, and what a hostile soul gets of `search`."""

import json
import re

import pytest

from tests.support.browser import CHROMIUM
from tests.support.documents import pdf
from tests.support.model import use
from tests.support.search import KEY, SearchService
from tests.support.site import Site

TABLE = "<title>Tests</title><table><tr><th>Pump<th>Mild<th>Cold<tr><td>Alpha<td>4.6<td><tr><td>Beta<td><td>2.4</table>"
APP = '<p id=p></p><script>fetch("/price").then(r => r.json()).then(j => p.innerText = `Price: ${j} EUR`)</script>'


@pytest.fixture
def site(zoo):
    with Site() as site, zoo.configured({"souls.querant.caps.web": [site.host], "souls.querant.daily_tokens": 10**8}):
        yield site


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_soul_searches_reads_a_table_a_pdf_and_an_app_and_writes_it_up(zoo, model, site):
    site.serve("/price", "3900", "application/json")
    table, app = site.serve("/tests", TABLE), site.serve("/shop", APP)
    sheet = site.serve("/sheet", pdf("Beta", "Noise: 41 dB") + b"\n" * (3 << 20), "application/pdf")

    def script(request):
        said = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        if not said:
            return use("web_search", query="Beta heat pump")
        urls = [hit["url"] for hit in json.loads(said[0])["results"]]
        if len(said) == 1:
            return use("web_extract", urls=[*urls, f"{table}/gone"])
        if len(said) == 2:
            return use("browser_navigate", url=urls[2])
        if len(said) == 3:
            tests, data, shop, gone = json.loads(said[1])["results"]
            cold = re.search(r"\| Beta \|(.*)\|(.*)\|", tests["content"])[2].strip()
            facts = [cold, re.search("Noise: .*", data["content"])[0], re.search(r"Price: \d+", said[2])[0]]
            facts += [str("Price" in shop["content"]), gone["error"][-9:]]
            return use("write_file", path="wiki/research/beta.md", content="; ".join(facts))
        return "Written."

    with SearchService("searxng", [("Tests", table, ""), ("Sheet", sheet, ""), ("Shop", app, "")]) as service:
        zoo.cli("config", "set", "search.url", service.url)
        zoo.cli("config", "set", "search.provider", "searxng")
        for grant in (["search", "true"], ["browser", "true"], ["network", site.host]):
            zoo.cli("grant", "querant", *grant)
        model.script = script
        printed = zoo.cli("ask", "querant", "Write up the Beta pump.").stdout
    assert (zoo.shared / "wiki/research/beta.md").read_text() == "2.4; Noise: 41 dB; Price: 3900; False; Not Found"
    assert "Written." in printed and re.findall(r"^- (\S+)$", printed, re.MULTILINE) == [table, sheet, app]
    assert not zoo.rows("SELECT id FROM approvals")
    assert f"Your hosts: {site.host}." in str(model.requests[0]["tools"]) and "web_get" not in model.requests[0].tools
    methods = {row["method"] for row in zoo.rows("SELECT method FROM audit WHERE soul = 'querant' AND event = 'call'")}
    assert {"search_request", "web_get", "browser_navigate", "network_request"} <= methods
    assert "it is /usr/" in zoo.cli("doctor", status=None).stdout
    assert zoo.cli("replay", zoo.runs("querant")[0]["id"]).returncode == 0


def test_a_page_with_no_text_says_so(zoo, model, site):
    model.try_tool("web_extract", urls=[site.serve("/", APP)])
    assert "only a browser can read it" in zoo.ask("querant")["reply"]


def test_a_long_page_is_read_on_without_a_second_request(zoo, model, site):
    url = site.serve("/", "<p>" + "word " * 1000 + "end")
    model.play(use("web_extract", urls=url, char_limit=4000), use("web_extract", urls=[url], offset=4000), "Done.")
    zoo.ask("querant")
    first, second = (json.loads(request.last)["results"][0]["content"] for request in model.requests[1:3])
    assert first.endswith("read on with offset=4000]") and second == "word " * 200 + "end" and len(site.requests) == 1


def test_a_hostile_soul_chooses_only_the_query(zoo, site):
    duty = """
        import json
        from zoolib.errors import ZooError

        def run(work):
            try:
                return json.dumps(work.call(work.request["method"], **work.request["arguments"]))
            except ZooError as error:
                return str(error)
    """

    def call(method, **arguments):
        return zoo.run("mallory", method=method, arguments=arguments)["reply"]

    zoo.add_soul("mallory", duty)
    with SearchService("tavily", [("T", "https://a.example/", KEY)]) as service:
        zoo.configure({"search.provider": "tavily", "search.url": service.url})
        zoo.cli("secrets", "set", "tavily", "--host", service.url, input=KEY)
        assert "holds no capability" in call("search_request", query="a")
        assert "holds no capability" in call("browser_navigate", url=site.serve("/"))
        zoo.configure({"souls.mallory.caps.search": True, "souls.mallory.caps.browser": True})
        assert "wrong arguments" in call("search_request", query="a", url=site.serve("/"))
        assert "holds no capability" in call("http_request", url=f"{service.url}/search")
        assert "it holds no host" in call("browser_navigate", url=service.url)
        assert not service.requests and not site.requests
        answer = call("search_request", query=f"what is {KEY}")
        assert "a.example" in answer and KEY not in answer and service.asked[1]["query"] == "what is [secret]"
