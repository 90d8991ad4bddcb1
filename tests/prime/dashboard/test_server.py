"""The dashboard's server, as a script or a scraper sees it."""

import re
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from prime.dashboard.access import Token
from tests.support.zoo import until


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def token(zoo):
    return Token.load(zoo.roots.private)


@pytest.fixture
def web(zoo, client, token):
    """Asks as the operator, unless it is given other headers."""
    port = zoo.call("dashboard")

    def ask(path, method="GET", headers=None, **options):
        client.cookies.clear()
        headers = bearer(token.whole) if headers is None else headers
        return client.request(method, f"http://127.0.0.1:{port}{path}", headers=headers, **options)

    return ask


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def test_a_fixed_port_is_served_unasked_and_is_waited_for_while_taken(zoo, client):
    assert not (zoo.home.run / "dashboard.port").exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        zoo.configure({"dashboard.port": port})
        assert f"cannot use port {port}" in zoo.alerts()["dashboard"]
    zoo.call("reload_settings")
    assert "dashboard" not in zoo.alerts()
    assert not (zoo.roots.private / "dashboard.token").exists()  # Nothing is set up before the first visitor.
    assert client.get(f"http://127.0.0.1:{port}/health").json() == {"healthy": True, "running": True}


def test_prime_imports_no_web_stack_at_its_start():
    code = """if True:
        import sys, prime.main
        print(*{"starlette", "uvicorn", "markdown_it", "prometheus_client"} & sys.modules.keys())"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_the_token_is_traded_for_two_halves_and_neither_opens_anything_alone(web, token):
    assert [web(path, headers={}).status_code for path in ("/", "/?token=wrong", "/?token=é")] == [401] * 3
    entry = web(f"/?token={token.whole}", headers={})
    cookie, *flags = entry.headers["set-cookie"].split("; ")
    assert {"HttpOnly", "SameSite=strict"} <= set(flags) and token.whole not in cookie + entry.text
    key = re.search(r'data-page-key="(\w+)"', entry.text)[1]
    again = web("/", headers={"cookie": cookie})
    assert again.status_code == 200 and key not in again.text
    halves = [{}, {"cookie": cookie}, bearer(key), bearer(token.metrics), {"cookie": cookie} | bearer(key)]
    for path, method in (("/api/status", "GET"), ("/api/read/signals", "GET"), ("/api/call/resume", "POST")):
        assert [web(path, method, headers).status_code for headers in halves] == [401, 401, 401, 401, 200]


def test_a_plain_client_with_a_cookie_jar_gets_the_page_the_health_and_the_metrics(zoo, token):
    jar = HTTPCookieProcessor()
    browse, url = build_opener(ProxyHandler({}), jar).open, token.url(zoo.call("dashboard"))
    for path, words in (
        ("", "Zoo of Souls"),
        ("/", "Zoo of Souls"),
        ("/health", "healthy"),
        ("/metrics", "zoo_running"),
    ):
        with browse(urljoin(url, path)) as answer:
            assert words in answer.read().decode()


def test_two_zoos_do_not_share_a_cookie(token, tmp_path):
    assert Token.load(tmp_path).cookie_name != token.cookie_name
    assert (tmp_path / "dashboard.token").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "header",
    [{"host": "zoo.example"}, {"host": "localhost.example"}, {"origin": "http://127.0.0.1:1"}, {"origin": "null"}],
)
def test_another_host_or_origin_is_refused_even_with_the_token(zoo, web, token, header):
    assert web("/api/call/pause", "POST", bearer(token.whole) | header).status_code == 403
    assert web("/health", headers=header).status_code == 403
    assert not zoo.status()["paused"]


def test_every_answer_has_the_policy(web):
    for answer in (web("/"), web("/static/app.js"), web("/api/status", headers={}), web("/nowhere")):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


@pytest.mark.parametrize("method", ["grant", "reload_settings", "send_signal", "dashboard"])
def test_the_page_can_call_only_what_is_listed(web, method):
    assert web(f"/api/call/{method}", "POST").status_code == 403


@pytest.mark.parametrize(
    ("path", "body", "complaint"),
    [
        ("call/restart", '{"soul": "scirbe"}', "Did you mean 'scribe'"),
        ("call/restart", "[1]", "JSON object"),
        ("call/restart", "{", "not valid JSON"),
        ("call/approve", '{"id": "one"}', "`id` must be a whole number"),
        ("read/run?id=99999999999999999999", None, "`id` must be less than"),
        ("read/run?id=1&zoo=2", None, "no query"),
        ("read/runs", None, "`soul` is missing"),
        ("read/close", None, "no query"),
        ("read/log?soul=../zoo", None, "no soul"),
        ("read/wiki_page?path=../../zoo.toml", None, "leaves its folder"),
    ],
)
def test_a_wrong_request_is_explained(web, path, body, complaint):
    assert complaint in web(f"/api/{path}", "POST" if body else "GET", content=body).json()["error"]


def test_signals_are_searched_literally_and_paged(zoo, web):
    def texts(**terms):
        found = web("/api/read/signals", params={"type": "heartbeat"} | terms).json()["signals"]
        return {signal["data"]["text"]: signal["seq"] for signal in found}

    for text in ("100% done", "1000 done", 'a "b" \\c'):
        zoo.send("heartbeat", text=text)
    assert list(texts(text="0% D")) == ["100% done"]
    assert list(texts(text='"b" \\')) == ['a "b" \\c']
    middle = texts()["1000 done"]
    assert (list(texts(before=middle)), list(texts(after=middle))) == (["100% done"], ['a "b" \\c'])


def test_metrics_count_what_happened(zoo, model, web):
    assert web("/metrics", headers={}).status_code == 401
    tokens = zoo.ask("sage")["tokens"]
    scraped = web("/metrics", headers=bearer(zoo.cli("dashboard", "--metrics-token").stdout.strip())).text
    families = text_string_to_metric_families(scraped)
    found = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert found["zoo_soul_tokens_today", "sage"] == tokens > 0
    assert found["zoo_soul_runs_24h", "ok", "sage"] == found["zoo_healthy",] == 1
    assert found["zoo_soul_state", "forger", "asleep"] == 1 and found["zoo_soul_state", "forger", "idle"] == 0
    assert found["zoo_soul_memory_bytes", "scribe"] > 1 << 20 and found["zoo_signals_total",] >= 2
    documented = (Path(__file__).parents[3] / "docs/operating.md").read_text()
    assert [name for name, *_ in found if name.startswith("zoo_") and f"`{name}`" not in documented] == []


def test_health_fails_with_a_fault(zoo, web):
    key = zoo.roots.kapnet / "identities/forger/sk.hex"
    good = key.read_text()
    try:
        key.write_text("damaged")
        zoo.call("reload_settings")
        assert web("/health", headers={}).status_code == 503
    finally:
        key.write_text(good)
        zoo.call("reload_settings")
    until(lambda: web("/health", headers={}).status_code == 200)


def test_a_new_token_signs_everyone_out(zoo, web):
    new = zoo.cli("dashboard", "--print-url", "--new-token").stdout.strip().rpartition("=")[2]
    assert (web("/api/status").status_code, web("/api/status", headers=bearer(new)).status_code) == (401, 200)
