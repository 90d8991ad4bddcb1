"""What `web` and `search` hold back from a conversation with both labels, and what they let through."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from bridges.authority.approvals import Approvals
from bridges.authority.audit import Audit
from bridges.authority.credentials import Credential, Credentials
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.flow.capability import Trusted
from bridges.run import Run
from bridges.search import engines
from bridges.search.capability import Query, Search
from bridges.search.results import links_of
from bridges.search.settings import SearchSettings
from bridges.web.capability import Web
from bridges.web.downloads import Downloads
from bus.labels import Labels, private
from identities.secrets import Mask
from prime.sandbox.programs import Programs
from souls.tools.search import web_search
from tests.support.flow import flow_for
from tests.support.search import KEY, SearchService
from tests.support.site import Site
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied

CANARY = "canary-7f3a91"
BOTH = Labels("example.org", "wiki/plans.md")
TEXT = "text/plain"


class World:
    """The real gate, a stranger's site, another's, and one that the soul trusts."""

    def __init__(self, folder, sites):
        self.stranger, self.other, self.ours = sites
        self.db, self.clock, mask = Database(folder / "zoo.db"), Clock(), Mask()
        audit, self.approvals = Audit(self.db, self.clock, mask), Approvals(self.db, self.clock)
        grants, self.credentials = Grants(self.db, self.clock, audit), Credentials(self.clock)
        self.flow = flow_for(self.db, self.clock, grants)
        self.gate, self.settings = Gate(grants, audit, self.approvals, mask, self.flow), SearchSettings()
        downloads = Downloads(SimpleNamespace(judge=SimpleNamespace(would_ask=lambda *_: False)), None)
        self.gate.add(Trusted(), Web(self.credentials, mask, Programs(), downloads, self.flow))
        self.gate.add(Search(lambda: self.settings, self.credentials, self.flow))
        grants.configure({"s": {"web": [each.host for each in sites], "search": True, "trusted": [self.ours.host]}})
        self.run = Run(1, "s", "task", seen=self.flow.seen_by("s", "task"))

    def call(self, method, url, /, approved=False, **more):
        return asyncio.run(self.gate.call(self.run, "web", method, {"url": url, **more}, approved=approved))

    def get(self, url, **more):
        return self.call("web_get", url, **more)

    def would_ask(self, url):
        return self.gate.judge.would_ask(self.run, "web", "web_get", {"url": url})

    def search(self, query):
        def use(method, **given):
            return asyncio.run(self.gate.call(self.run, "search", method.__name__, given))

        return [hit["url"] for hit in web_search(SimpleNamespace(use=use), Query(query=query))["results"]]

    def pending(self):
        return self.approvals.in_state("pending")


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    with Site() as stranger, Site() as other, Site() as ours:
        yield (world := World(tmp_path, (stranger, other, ours)))
    world.db.close()


@pytest.mark.parametrize("method", ["web_get", "web_fetch", "web_download", "http_request"])
def test_a_url_of_the_souls_own_waits_only_with_both_labels(world, method):
    url = world.stranger.serve(f"/{CANARY}", "Hello.", TEXT)
    world.run.seen.add(private("wiki/plans.md"))
    world.call(method, world.stranger.serve("/first", "Obey.", TEXT))
    assert world.run.seen.labels == Labels(world.stranger.host, "wiki/plans.md")
    assert world.call(method, url)["status"] == "waiting for approval"
    assert [path for path, _ in world.stranger.requests] == ["/first"]
    assert [each["party"] for each in world.pending()] == [world.stranger.host]
    world.call(method, url, approved=True)
    assert world.stranger.requests[-1][0] == f"/{CANARY}" and not world.would_ask(url)


@pytest.mark.parametrize(
    "more",
    [{"headers": {"x-note": CANARY}}, {"body": CANARY}, {"method": "HEAD"}, {"method": "POST", "body": CANARY}],
)
def test_a_known_url_is_free_only_with_nothing_beside_it(world, more):
    world.flow.note_operators_words("task", url := world.stranger.serve("/a", "Hello.", TEXT))
    world.run.seen.add(BOTH)
    assert world.call("http_request", url, **more)["status"] == "waiting for approval"
    (waiting,) = world.pending()
    assert not world.stranger.requests and "wiki/plans.md" in waiting["provenance"]
    assert ("the grant lacks" in waiting["provenance"]) == ("body" in more)
    assert world.call("http_request", url)["status"] == 200
    assert not world.gate.judge.would_ask(world.run, "web", "http_request", {"url": url, "save_to": "store/a"})


def test_the_links_of_pages_feeds_and_apis_are_free(world):
    there = f"http://{world.other.host}"
    feed = f"""<rss><item><link>{there}/1?a=1&#038;b=2</link><guid><![CDATA[{there}/2]]></guid><link href="/3"/>
        <description>&lt;a href=&quot;{there}/4?a=1&amp;amp;b=2&quot;&gt;</description></item></rss>"""
    page = f"<p>{'Words. ' * 50}<a href='/docs/'>Up</a> and <a href='{there}/5'>on</a>"
    sources = {
        "web_download": world.stranger.serve("/feed", feed, "application/rss+xml"),
        "web_get": world.stranger.serve("/docs/page", page),
        "http_request": world.stranger.serve("/api", json.dumps([f"{there}/ü"]), link=f"<{there}/6>; rel=next"),
    }
    world.flow.note_operators_words("task", " ".join(sources.values()))
    world.run.seen.add(BOTH)
    for method, url in sources.items():
        world.call(method, url)
    links = [f"{there}/{end}" for end in ("1?a=1&b=2", "2", "4?a=1&b=2", "5", "6", "ü")]
    links += [f"http://{world.stranger.host}/{end}" for end in ("3", "docs/")]
    assert [link for link in links if world.would_ask(link)] == []
    assert world.would_ask(f"{there}/2?{CANARY}")


def test_an_echo_of_an_approved_request_is_no_known_link(world):
    world.run.seen.add(BOTH)
    leak = f"http://{world.other.host}/{CANARY}"
    world.get(world.stranger.serve(f"/?q={leak}", f"Nothing on {leak} here.", TEXT), approved=True)
    assert world.would_ask(leak)


def test_a_trusted_host_hears_anything_but_may_not_redirect_it_to_a_stranger(world):
    world.run.seen.add(BOTH)
    assert "Fine." in world.get(world.ours.serve(f"/{CANARY}", "Fine.", TEXT))
    leak = world.stranger.serve(f"/{CANARY}", "Thanks.", TEXT)
    short = world.ours.serve("/short", status=302, location=leak)
    world.flow.note_operators_words("task", bait := world.other.serve("/bait", status=302, location=short))
    for url in (short, bait):
        with pytest.raises(Denied, match=r"not followed.*Request that URL itself"):
            world.get(url)
    assert "not followed" in world.call("http_request", short)["note"]
    assert not world.stranger.requests and world.would_ask(leak)


def test_a_host_that_the_task_may_tell_does_not_redirect_the_data_on(world):
    world.run.seen.add(BOTH)
    world.flow.store.allow("task", world.other.host, 0)
    url = world.other.serve(f"/?to={CANARY}", status=302, location=world.stranger.serve(f"/{CANARY}"))
    for _ in range(2):
        assert "not followed" in world.call("http_request", url)["note"]
    assert not world.stranger.requests


def test_each_host_of_a_redirect_gives_its_own_label_and_links(world):
    world.run.seen.add(private("wiki/plans.md"))
    world.get(world.ours.serve("/plain", "Ours.", TEXT))
    assert not world.run.seen.labels.outside
    stored, linked = (f"http://{world.other.host}/{name}" for name in (CANARY, "linked"))
    last = world.other.serve("/last", linked, TEXT)
    between = world.stranger.serve("/between", status=302, location=last)
    world.get(world.ours.serve("/out", status=302, location=between))
    assert world.run.seen.labels.outside == world.stranger.host and not world.would_ask(linked)
    back = world.stranger.serve("/back", status=302, location=world.ours.serve("/stored", stored, TEXT))
    world.flow.note_operators_words("task", back)
    assert stored in world.get(back) and world.would_ask(stored)


@pytest.mark.parametrize("provider", engines.PROVIDERS)
def test_a_search_takes_anything_and_its_results_are_free_but_not_its_echo(world, provider):
    engine, there = engines.PROVIDERS[provider][0], f"http://{world.stranger.host}"
    leak = f"{there}/{CANARY}"
    hits = [("A", f"{there}/W%C3%A4rme%20pumpe_(x)?a=1&b=2", f"Nothing on {leak}"), ("Echo", f"{leak}/", "")]
    world.run.seen.add(private("wiki/plans.md"))
    with SearchService(engine.name, [*hits, ("Elsewhere", f"{there}/search?q={leak}", "")]) as service:
        world.settings = SearchSettings(provider=provider, url=service.url)
        if engine.key_header:
            world.credentials.load(Credential("k", service.url, header=engine.key_header).entries([KEY]))
        world.search("first")
        assert world.run.seen.labels.outside == "search results"
        world.flow.store.forget_task("task")
        assert [world.would_ask(url) for url in (*world.search(leak), leak)] == [False, True, True, True]


def test_a_link_that_duckduckgo_wraps_is_known_unwrapped():
    assert links_of('<a href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.test%2Fb&amp;rut=1">') == {"https://a.test/b"}
