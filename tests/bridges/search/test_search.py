"""`web_search` over the `search` capability, against a stand-in for each service."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import httpx
import pytest

from bridges.authority.credentials import Credential, Credentials
from bridges.declare import Call
from bridges.run import Run
from bridges.search import capability, engines
from bridges.search.capability import Query, Search
from bridges.search.settings import SearchSettings
from prime.deploy import needs
from prime.settings.load import load
from souls.tools.search import web_search
from tests.support.flow import bare_flow
from tests.support.search import KEY, SearchService
from tests.support.site import Site
from zoolib.clock import Clock
from zoolib.errors import Denied, ZooError

HITS = [("Pumps", "https://a.example/p?x=1&y=2", "Heat & café"), ("Fans", "https://b.example/", "Air")]
FOUND = [dict(zip(("title", "url", "description"), hit, strict=True)) for hit in HITS]
ENGINES = {engine.name: (provider, engine) for provider, each in engines.PROVIDERS.items() for engine in each}


@pytest.fixture(autouse=True)
def hermes_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))


def search(provider, url, key=KEY, run=None, **arguments):
    credentials, header = Credentials(Clock()), engines.PROVIDERS[provider][0].key_header
    credentials.load(Credential("k", url, header=header).entries([key]) if header and key else {})
    held, call = (
        Search(lambda: SearchSettings(provider=provider, url=url), credentials, bare_flow()),
        Call(run or Run(1, "q", "t"), 1),
    )
    box = SimpleNamespace(use=lambda method, **given: asyncio.run(method(held, call, Query(**given))))
    return web_search(box, Query(**{"query": "heat pumps"} | arguments))["results"]


@pytest.mark.parametrize("provider", engines.PROVIDERS)
def test_each_provider_gives_the_same_results(provider):
    with SearchService(engines.PROVIDERS[provider][0].name, [*HITS, HITS[0], ("X", "javascript:x", "")]) as service:
        assert search(provider, service.url, limit=100) == FOUND
        assert search(provider, service.url, limit=1) == FOUND[:1]
        service.hits = []
        assert search(provider, service.url) == []


@pytest.mark.parametrize("name", ["searxng", "brave-free", "tavily"])
def test_prime_sends_what_hermes_would(name, monkeypatch):
    from souls.hermes.search import _BACK_ENDS

    for variable in ("SEARXNG_URL", "BRAVE_SEARCH_API_KEY", "TAVILY_API_KEY"):
        monkeypatch.setenv(variable, "http://own.invalid")
    engine = ENGINES[name][1]
    monkeypatch.setattr(httpx, "get", Mock(side_effect=httpx.ConnectError("")))
    monkeypatch.setattr(httpx, "post", Mock(side_effect=httpx.ConnectError("")))
    _BACK_ENDS[name]().search("a b", 3)
    (url,), options = getattr(httpx, engine.request("a b", 3)[0].lower()).call_args
    fields = {key: value for key, value in (options.get("params") or options["json"]).items() if key != "api_key"}
    assert (url.removeprefix("http://own.invalid"), fields) == (engine.url, engine.fields("a b", 3))


@pytest.mark.parametrize("name", ["duckduckgo", "mojeek"])
def test_prime_sends_what_ddgs_would(name):
    from ddgs.engines import ENGINES as OF_DDGS

    theirs, ours = object.__new__(OF_DDGS["text"][name]), ENGINES[name][1]
    theirs.http_client, theirs.request = Mock(), Mock(return_value=None)
    theirs.search("a b")
    (method, url), options = theirs.request.call_args
    assert (method, url, *options.values()) == (ours.request("a b", 3)[0], ours.url, ours.fields("a b", 3))


def test_the_default_goes_on_to_its_second_engine(monkeypatch):
    with SearchService("duckduckgo") as first, SearchService("mojeek", HITS) as second:
        both = zip(engines.PROVIDERS["ddgs"], (first, second), strict=True)
        monkeypatch.setitem(engines.PROVIDERS, "ddgs", [replace(engine, origin=at.url) for engine, at in both])
        first.is_wary = True
        assert search(SearchSettings().provider, "") == FOUND
        with pytest.raises(ZooError, match="HTTP 202: it takes the Zoo for a robot"):
            search("ddgs", first.url)
        assert len(second.sent) == 1


def test_a_searxng_that_gives_no_json_is_named_with_its_cure():
    with SearchService("searxng", HITS) as service:
        assert search("searxng", f"{service.url}/search/") == FOUND
        service.formats = ["html"]
        with pytest.raises(ZooError, match=r"HTTP 403: .*`json` is added to `search.formats`"):
            search("searxng", service.url)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("<html>Sign in</html>", "no answer of searxng"),
        ("[]", "no answer of searxng"),
        ('{"results": [], "unresponsive_engines": [["brave", "timeout"]]}', "engines failed.*timeout"),
        ("a" * (capability.MAX_ANSWER_BYTES + 1), "sent more than"),
    ],
    ids=range(4),
)
def test_a_failure_does_not_pass_for_no_results(body, said):
    with SearchService("searxng") as service, pytest.raises(ZooError, match=said):
        service.serve("/search", body)
        search("searxng", service.url)


@pytest.mark.parametrize("key", [None, "wrong-key"])
@pytest.mark.parametrize("provider", ["brave-free", "tavily"])
def test_a_missing_or_wrong_key_is_named_with_the_command(provider, key):
    with SearchService(provider) as service:
        with pytest.raises(ZooError, match=f"zoo secrets set {provider} --host {service.url} --header"):
            search(provider, service.url, key)
        assert len(service.sent) == bool(key)


def test_a_query_stays_one_field_and_the_key_comes_back_masked():
    with SearchService("brave-free", [("T", "https://a.example/", KEY)]) as service:
        assert search("brave-free", service.url, query="a&count=9#/../\r\nX: y")[0]["description"] == "[secret]"
        assert service.asked == ("GET", {"q": "a&count=9#/../ X: y", "count": "5"})


def test_no_redirect_is_followed():
    with SearchService("searxng") as service, Site() as other:
        service.serve("/search", status=302, location=other.serve("/"))
        with pytest.raises(ZooError, match="HTTP 302"):
            search("searxng", service.url, query="!!elsewhere")
        assert not other.requests


def test_a_run_has_only_so_many_searches():
    with SearchService("searxng") as service, pytest.raises(Denied, match="100 searches"):
        search("searxng", service.url, run=Run(1, "q", "t", counts={"searches": capability.MAX_SEARCHES}))


@pytest.mark.parametrize("given", [{"provider": "searxng"}, {"url": "localhost:8080"}, {"url": "http://a/?q=%s"}])
def test_a_wrong_setting_is_refused(given):
    with pytest.raises(ValueError, match=r"search\.url|expected"):
        SearchSettings(**given)


def test_the_firewall_opens_to_the_service_only_for_a_holder(new_zoo):
    def opened():
        return {host for host, _ in needs.of(new_zoo.home, load(new_zoo.home)).firewall.openings}

    new_zoo.configure({"search.provider": "tavily"})
    assert "api.tavily.com" not in opened()
    new_zoo.configure({"souls.querant.caps.search": True})
    assert "api.tavily.com" in opened()
