"""What the proxy promises, against programs and servers that try to get round it."""

import asyncio
import base64
import gzip
import itertools
import json
import threading
import tracemalloc

import pytest

from bridges.authority.limits import Limits
from bridges.host import fetch
from bridges.host.sandboxes import Program
from bridges.network import describing, listening, spool, tally
from prime.sandbox.programs import Programs
from tests.support.forge import TOKEN
from tests.support.proxies import Asked, HttpProxy
from tests.support.site import Site
from zoolib.errors import Denied


def paths(forge):
    return [f"{method} {path}" for method, path, _ in forge.requests]


def test_without_the_grant_there_is_no_proxy(box, forge):
    box.hold()
    assert "proxy" not in box.sh(f"env; curl -sk https://{forge.host}/", 7).lower() and not forge.requests


def test_only_granted_hosts_are_dialled_and_a_refusal_names_the_fix(box, forge):
    box.hold("pkg.test")
    said = box.sh(
        "curl -s https://forge.test/a; curl -s http://forge.test/b; curl -s -H 'Host: forge.test' https://pkg.test/c;"
        f"curl -s https://pkg.test:{forge.server_port}/d; curl -s --noproxy '' https://{forge.host}/e",
        56,
    )
    assert "[network: coder may not reach forge.test; it holds pkg.test" in said and not forge.requests
    assert "zoo grant coder network forge.test --add" in said and len(box.audited("denied")) == 5


def test_a_name_at_a_private_address_needs_that_address_too(box, forge):
    box.grants.configure({"coder": {"network": ["pkg.test"]}})
    assert "no public address" in box.sh("curl -s https://pkg.test/") and not forge.requests


def test_the_real_server_must_prove_its_name(box, forge):
    box.hold("other.test")
    assert "CERTIFICATE_VERIFY_FAILED" in box.sh("curl -sfk https://other.test/", 22) and not forge.requests


def test_a_granted_loopback_port_is_the_hosts_and_any_other_the_sandboxs(box, forge):
    forge.pages["/a"] = 200, {}, b"sealed "
    (box.work / "own").write_text("own")
    with Site() as site, Site() as other:
        box.hold(forge.host, site.host)
        own = f"python -m http.server {other.server_port} >/dev/null 2>&1 &"
        wait = f"curl -s --retry 30 --retry-delay 1 --retry-connrefused http://{other.host}/own"
        said = box.sh(f"{own} curl -s https://{forge.host}/a {site.serve('/', 'plain ')}; {wait}")
    assert said == "sealed plain own" and not other.requests and len(box.audited("call")) == 2


def test_a_named_write_passes_and_each_disguise_of_another_waits(box, forge):
    box.hold("pkg.test", "POST pkg.test/notes/*")
    forge.pages["/notes/1"] = lambda request: (201, {}, request.body)
    assert box.sh("echo hello | curl -s -X POST -T - https://pkg.test/notes/1") == "hello\n"
    (box.work / "form").write_text("a=" + "b" * spool.BLOCK_BYTES + "&_method=DELETE")
    disguises = [
        "-d x --path-as-is https://pkg.test/notes/%2e%2e/keys",
        "-d x -H 'X-HTTP-Method-Override: DELETE' https://pkg.test/notes/1",
        "-d @form https://pkg.test/notes/1",
        "-d x -X GET https://pkg.test/keys",
        "-d 0000 -H 'Content-Type: application/x-git-upload-pack-request' https://pkg.test/keys/git-upload-pack",
        """--json '{"query": "mutation { wipe }"}' https://pkg.test/graphql""",
    ]
    box.sh(";".join(f"curl -s {each}" for each in disguises))
    assert paths(forge) == ["POST /notes/1"] and len(box.pending()) == len(disguises)


@pytest.mark.parametrize(
    ("body", "is_query"),
    [
        ('{"query": "query A { viewerSubscription }", "variables": {"a": "mutation"}}', True),
        ('{"query": "query A { a } mutation B { b }", "operationName": "B"}', False),
        ('{"query": "{ a } \\u006dutation { b }"}', False),
        ('{"query": "mutation { b }", "query": "{ a }"}', False),
        ('{"query": "{ a }", "Query": "mutation { b }"}', False),
        ('{"query": "{ a }", "extensions": {"persistedQuery": 1}}', False),
        ('[{"query": "{ a }"}]', False),
        ('{"query": "DROP TABLE a"}', False),
    ],
)
def test_only_a_plain_graphql_query_is_a_read(body, is_query):
    assert describing.is_query(body.encode()) is is_query


def test_an_approval_covers_the_body_and_headers_that_it_showed(box, forge):
    upload = "curl -s -F a=@file https://pkg.test/up"
    box.sh(f"echo one > file; {upload}")
    assert "one" in box.approve()["arguments"]["body"]
    box.sh(f"{upload} -H 'X-Target: b'; {upload}?b; echo two > file; {upload}")
    assert not forge.requests
    box.sh(f"echo one > file; {upload} & {upload}; wait")
    assert paths(forge) == ["POST /up"]


def test_a_soul_cannot_give_itself_a_pass(box):
    read = {"method": "POST", "url": "https://pkg.test/", "counts_as": ["GET"]}
    with pytest.raises(Denied, match="only a command"):
        box.runner.run(box.gate.call(box.run, "network", "network_request", read))


def test_a_secret_goes_to_its_host_alone_and_no_echo_of_it_comes_back(box, forge):
    basic = base64.b64encode(f"x-access-token:{TOKEN}".encode())
    text = b"<%s %s>" % (TOKEN.encode(), basic)
    packed = gzip.compress(text[:9]) + gzip.compress(text[9:])
    forge.pages |= {
        "/plain": lambda request: (200, {"x-seen": request.headers["authorization"], TOKEN: "a"}, text),
        "/split": (200, {}, (bytes([byte]) for byte in text)),
        "/packed": (200, {"content-encoding": "gzip"}, [packed[:15], packed[15:]]),
        "/cut": (200, {"content-encoding": "gzip"}, packed[:-9]),
        "/strange": (200, {"content-encoding": "br"}, text),
        "/broken": (200, {f"bad {basic.decode()}": "a"}, b""),
        "/away": (302, {"location": f"https://pkg.test/?{TOKEN}"}, b""),
    }
    each = "for p in plain split packed cut strange broken away; do"
    box.sh(f'{each} curl -siLr 0-9 -H "Authorization: token $GH_TOKEN" https://forge.test/$p >$p; echo $? >>$p; done')
    got = {path.name: path.read_bytes() for path in box.work.iterdir()}
    assert not any(part in data for data in got.values() for part in (TOKEN[4:12].encode(), basic[24:32]))
    masked = b"<%s %s>0\n" % (b"[secret]".ljust(len(TOKEN), b"*"), b"[secret]".ljust(len(basic), b"*"))
    assert all(got[name].endswith(masked) for name in ("plain", "split", "packed"))
    assert b" 502 " in got["strange"] and b" 502 " in got["broken"] and not got["cut"].endswith(b"0\n")
    *own, (_, _, elsewhere) = forge.requests
    assert {(sent["authorization"], sent["range"]) for *_, sent in own} == {(f"Bearer {TOKEN}", None)}
    assert "authorization" not in elsewhere and elsewhere["range"] == "bytes=0-9"


def test_each_request_is_audited_and_counted(box, forge):
    box.hold()
    box.grants.give("coder", "network", ["pkg.test", "127.0.0.1"], Limits(uses=2))
    assert "may not reach" in box.sh("curl -s 'https://pkg.test/[1-3]'")
    assert paths(forge) == ["GET /1", "GET /2"]
    assert [json.loads(detail)["url"] for detail in box.audited("call")] == [f"https://pkg.test/{n}" for n in (1, 2)]


def test_revoking_stops_a_download_in_flight(box, forge):
    forge.pages["/endless"] = 200, {}, itertools.repeat(b"a" * 4096)

    async def revoke_midway():
        running = asyncio.create_task(box.start("curl -s --limit-rate 1M -o got https://pkg.test/endless"))
        while not (box.work / "got").exists() and not running.done():
            await asyncio.sleep(0.01)
        box.hold()
        return await running

    done = box.runner.run(revoke_midway())
    assert done.status in (18, 56) and "revoked in mid-call" in done.output


def test_large_bodies_take_little_memory(box, forge):
    forge.pages["/big"] = 200, {}, itertools.repeat(bytes(1 << 16), 640)
    forge.pages["/bomb"] = 200, {"content-encoding": "gzip"}, gzip.compress(bytes(40 << 20), 1)
    box.sh("curl -s https://forge.test/")  # So that imports are not counted.
    tracemalloc.start()
    try:
        said = box.sh(
            "curl -s https://forge.test/big https://forge.test/bomb >f; wc -c <f; curl -sT f https://pkg.test/"
        )
        assert said.startswith(f"{80 << 20}\n") and tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_connections_sizes_and_refusals_are_bounded(box, forge, monkeypatch):
    monkeypatch.setattr(listening, "MAX_CONNECTIONS", 2)
    monkeypatch.setattr(spool, "MAX_BODY_BYTES", 1 << 20)
    monkeypatch.setattr(tally, "MAX_AUDITED_FAILURES", 15)
    pairs, inside, most = threading.Barrier(2, timeout=30), [], []

    def page(request):
        inside.append(request)
        most.append(len(inside))
        pairs.wait()
        inside.remove(request)
        return 200, {}, b"."

    forge.pages["/pair"] = page
    assert box.sh(f"curl -sZ --parallel-immediate --no-progress-meter {'https://pkg.test/pair ' * 8}") == "." * 8
    assert max(most) == 2
    assert "may have 1 MiB" in box.sh("head -c 2M /dev/zero | curl -sT - https://pkg.test/", None)
    box.sh("curl -s -d x 'https://pkg.test/[1-40]'")
    assert len(box.pending()) == 10 and len(box.audited("denied")) == 6


RAW = """
import os, socket, sys
host, port = os.environ["http_proxy"][7:].split(":")
for data in %r:
    with socket.create_connection((host, int(port))) as line:
        line.sendall(data)
        print(*[each[9:12].decode() for each in line.makefile("rb") if each.startswith(b"HTTP/1.1 ")])
"""


def test_what_is_no_plain_http_goes_nowhere(box, forge):
    sent = {
        b"SSH-2.0-x\r\n\r\n": "400",
        b"CONNECT pkg.test:443 HTTP/1.1\r\nHost: a\r\n\r\nSSH-2.0-x\r\n\r\n": "200 400",
        b"CONNECT pkg.test:443 HTTP/1.1\r\nHost: a\r\n\r\n" * 2: "200 400",
        b"GET ftp://pkg.test/ HTTP/1.1\r\nHost: pkg.test\r\n\r\n": "400",
        b"GET / HTTP/1.1\r\nHost: pkg.test/@forge.test\r\n\r\n": "400",
        b"get https://pkg.test/ HTTP/1.1\r\nHost: a\r\n\r\n": "400",
        b"GET https://pkg.test/ HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\n\r\n": "403",
        b"GET https://pkg.test/ HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"15\r\nDELETE / HTTP/1.1\r\n\r\n\r\n0\r\n\r\n": "403",
    }
    (box.work / "raw.py").write_text(RAW % list(sent))
    assert box.sh("python raw.py").splitlines()[: len(sent)] == list(sent.values()) and not forge.requests


def test_a_read_outlives_a_kept_connection_that_the_server_closed(box, forge):
    def page(request):
        request.close_connection = True
        return 200, {}, b"."

    forge.pages["/a"] = page
    assert box.sh(f"curl -s {'https://pkg.test/a ' * 3}") == "..."


def test_a_listed_program_goes_through_the_operators_proxy_or_not_at_all(box, forge, monkeypatch):
    async def run():
        command = ["curl", "-s", "https://forge.test/a", "https://pkg.test/b"]
        program = await box.proxies.for_list(Program(command), "mcp:notes", ["forge.test"], "its network")
        return await Programs().run(program, 60)

    forge.pages["/a"] = 200, {}, b"a page"
    monkeypatch.setattr(fetch, "resolve", pytest.fail)
    with HttpProxy(forge.server_port) as proxy:
        monkeypatch.setenv("https_proxy", proxy.url)
        assert "a page" in box.runner.run(run()).output
        monkeypatch.setenv("https_proxy", proxy.url.replace("http", "socks5"))
        assert "only an http:// proxy" in box.runner.run(run()).output
    assert proxy.asked == [Asked("CONNECT", "forge.test", 443, None)] and paths(forge) == ["GET /a"]


def test_a_listed_program_gets_what_its_list_allows_and_asks_for_nothing(box, forge):
    async def run():
        command = "curl -s -d x https://pkg.test/named https://pkg.test/other; curl -s https://forge.test/"
        entries = ["pkg.test", "POST pkg.test/named", "127.0.0.1"]
        program = await box.proxies.for_list(Program(["sh", "-c", command]), "mcp:notes", entries, "its network")
        return await Programs().run(program, 60)

    assert "by adding 'POST pkg.test/other' to its network" in box.runner.run(run()).output
    assert paths(forge) == ["POST /named"] and not box.pending()
    assert [entry["event"] for entry in box.audit.recent("mcp:notes")] == ["call", "denied", "denied"]
