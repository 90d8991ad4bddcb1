import asyncio
import base64
import gzip
import itertools
import ssl
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bridges.authority.credentials import Credential, Credentials
from bridges.declare import Call
from bridges.host import fetch
from bridges.run import Run
from bridges.web import capability
from bridges.web.capability import Web
from identities.secrets import MASK, Mask
from prime.sandbox.programs import Programs
from tests.support.flow import bare_flow
from tests.support.site import Site
from zoolib.clock import Clock
from zoolib.errors import Denied, ZooError


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other():
    with Site() as site:
        yield site


@pytest.fixture
def lookups(monkeypatch):
    """Every name is at 127.0.0.1."""
    asked = []

    async def resolve(host):
        asked.append(host)
        return ["127.0.0.1"]

    monkeypatch.setattr(fetch, "resolve", resolve)
    return asked


def get(scope, url, secrets=None, **more):
    credentials, mask = Credentials(Clock()), Mask()
    credentials.load(secrets or {})
    mask.learn((secrets or {}).values())
    web, call, args = (
        Web(credentials, mask, Programs(), None, bare_flow()),
        Call(Run(1, "querant", "t"), scope),
        capability.Get(url=url, **more),
    )
    web.permit(call, "web_get", args)
    return asyncio.run(web.web_get(call, args))


def test_a_page_is_read_in_parts(site):
    url = site.serve("/", "<title>Long</title>" + "a" * 20_000 + "end")
    assert get([site.host], url).startswith(f"URL: {url}\nTitle: Long\n\naaa")
    assert get([site.host], url).endswith("read on with offset=20000]")
    assert get([site.host], url, offset=20_000).endswith("\n\nend")


def test_long_menus_are_shown_only_to_one_who_reads_on(site):
    url = site.serve("/", f"<nav>{'menu ' * 200}</nav><p>{'word ' * 200}Text.</p>")
    assert get([site.host], url).endswith(
        "Text.\n[1001 characters of menus, side bars and footer; read on with offset=1005]"
    )
    assert get([site.host], url, offset=1005).split()[2:] == ["menu"] * 200
    assert get([site.host], site.serve("/", "<nav>Home</nav><p>Text.</p>")).endswith("Text.\n\nHome")


def test_a_page_that_is_little_but_a_menu_is_shown_whole(site):
    url = site.serve("/", f"<h1>Contents</h1><nav>{'chapter ' * 200}</nav>")
    assert get([site.host], url).split()[2:] == ["#", "Contents", *["chapter"] * 200]


def test_a_host_outside_the_grant_is_not_dialled_and_the_fix_is_named(site, other):
    with pytest.raises(Denied) as refusal:
        get([site.host], other.serve("/"))
    assert f"zoo grant querant web {other.host} --add" in str(refusal.value)
    assert not other.requests


def test_each_redirect_is_checked(site, other):
    site.serve("/b", status=302, location=other.serve("/c", "arrived"))
    url = site.serve("/a", status=301, location="b")
    with pytest.raises(Denied, match="redirect"):
        get([site.host], url)
    assert not other.requests
    assert get([site.host, other.host], url).endswith("arrived")


@pytest.mark.parametrize(
    ("location", "why"), [("/", "5 redirects"), ("ftp://a/", "no plain"), ("http://[", "no plain")]
)
def test_a_redirect_that_leads_nowhere_ends(site, location, why):
    with pytest.raises(ZooError, match=why):
        get([site.host], site.serve("/", status=307, location=location))


def test_a_name_reaches_a_private_address_only_if_the_grant_has_both(site, lookups):
    site.serve("/", "inside")
    name = f"wiki.test:{site.server_port}"
    with pytest.raises(Denied, match="no public address"):
        get([name], f"http://{name}/")
    assert not site.requests
    assert get([name, site.host], f"http://{name}/").endswith("inside")
    assert site.requests[0][1]["host"] == name and lookups == ["wiki.test"] * 2


def test_the_certificate_must_bear_the_name(tmp_path, lookups, monkeypatch):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=t"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    signed = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("wiki.test")]), False)
    pem = signed.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    plain = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "pem").write_bytes(pem + key.private_bytes(*plain))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pem")
    monkeypatch.setattr(fetch, "trust", lambda: ssl.create_default_context(cadata=pem.decode()))
    with Site(tls) as site:
        site.serve("/", "sealed")
        scope = [f"*.test:{site.server_port}", site.host]
        assert get(scope, f"https://wiki.test:{site.server_port}/").endswith("sealed")
        with pytest.raises(ZooError, match="CERTIFICATE_VERIFY_FAILED"):
            get(scope, f"https://other.test:{site.server_port}/")


def test_endless_and_inflating_bodies_are_cut(site, monkeypatch):
    monkeypatch.setattr(fetch, "MAX_BODY_BYTES", 1000)
    endless = site.serve("/a", itertools.repeat("a" * 4096), "text/plain")
    bomb = site.serve("/b", gzip.compress(b"a" * 500_000), "text/plain", content_encoding="gzip")
    for url in (endless, bomb):
        assert get([site.host], url).endswith("\n" + "a" * 1000 + "\n[cut at the size limit of 1,000 bytes]")


def test_a_dripping_server_runs_out_of_time(site, monkeypatch):
    monkeypatch.setattr(capability, "FETCH_SECONDS", 0.2)
    with pytest.raises(ZooError, match="timed out"):
        get([site.host], site.serve("/", (time.sleep(0.02) or "a" for _ in itertools.count())))


def test_failures_are_named(site):
    with pytest.raises(ZooError, match="HTTP 404 Not Found"):
        get([site.host], f"http://{site.host}/none")
    with pytest.raises(ZooError, match="broke off"):
        get([site.host], site.serve("/", "short", content_length="100"))


def test_a_credential_rotates_stays_with_its_host_and_is_never_shown(site, other):
    secrets = Credential("api", f"http://{site.host}").entries(["stale-key", "fresh-key"])
    site.pages["/"] = lambda sent: (401 if "stale" in sent["authorization"] else 200, {}, sent["authorization"])
    assert get([site.host], f"http://{site.host}/", secrets).endswith("Bearer [secret]")
    get([site.host, other.host], site.serve("/away", status=302, location=other.serve("/")), secrets)
    assert "authorization" not in other.requests[0][1]
    with pytest.raises(Denied, match="secret"):
        get([other.host], other.serve("/?k=fresh-key"), secrets)


def test_a_download_is_the_bytes_that_were_sent_less_any_secret(site):
    def download(body):
        mask = Mask()
        mask.learn(["hunter2-hunter2"])
        web, call = (
            Web(Credentials(Clock()), mask, Programs(), None, bare_flow()),
            Call(Run(1, "querant", "t"), [site.host]),
        )
        found = asyncio.run(web.web_download(call, capability.Locate(url=site.serve("/", body, "text/xml"))))
        return base64.b64decode(found["base64"])

    assert download(b"caf\xe9") == b"caf\xe9"
    assert download("café hunter2-hunter2".encode("utf-16")) == f"café {MASK}".encode()


def request(scope, secrets=None, **arguments):
    """Give why the request would wait, or else its result."""
    credentials = Credentials(Clock())
    credentials.load(secrets or {})
    web, call = Web(credentials, Mask(), Programs(), None, bare_flow()), Call(Run(1, "querant", "t"), scope)
    args = Web.methods()["http_request"].parse(arguments)
    web.permit(call, "http_request", args)
    return web.must_ask(call, "http_request", args) or asyncio.run(web.http_request(call, args))


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "PROPFIND"])
def test_a_write_waits_unless_the_grant_names_it(site, method):
    url = site.serve("/notes/1", '{"id": 1}', "application/json", 201, etag="x")
    assert f"{method} {site.host}/notes/1" in request([site.host], url=url, method=method)
    assert not site.sent
    found = request([f"{method} {site.host}/notes/*"], url=url, method=method.lower(), body={"a": "é"})
    assert (found["status"], found["headers"]["etag"], found["body"]) == (201, "x", '{"id": 1}')
    assert site.sent == [(method, "/notes/1", '{"a": "é"}'.encode())]
    assert site.requests[0][1]["content-type"] == "application/json"


def test_a_failure_comes_with_its_body(site):
    found = request([site.host], url=site.serve("/", "no such field", status=422), headers={"Accept": "a/b"})
    assert (found["status"], found["body"]) == (422, "no such field")
    assert site.requests[0][1].get_all("accept") == ["a/b"]


def test_a_redirect_carries_a_write_only_where_the_grant_names_it(site, other):
    scope = [site.host, other.host, f"POST {site.host}/notes/*"]
    url = site.serve("/notes/a", status=307, location=site.serve("/admin"))
    found = request(scope, url=url, method="POST", body="x")
    assert found["status"] == 307 and f"may not POST {site.host}/admin" in found["note"]
    site.serve("/notes/a", status=308, location=site.serve("/notes/b", status=303, location=other.serve("/", "made")))
    assert request(scope, url=url, method="POST", body="x", headers={"Cookie": "a=b"})["body"] == "made"
    assert [path for _, path, body in site.sent if body] == ["/notes/a", "/notes/a", "/notes/b"]
    assert other.sent == [("GET", "/", b"")] and "cookie" not in other.requests[0][1]


@pytest.mark.parametrize(
    "wrong",
    [
        {"method": "CONNECT"},
        {"method": "GET /x"},
        {"headers": {"Host": "other.test"}},
        {"headers": {"X_Forwarded_Host": "other.test"}},
        {"headers": {"Transfer-Encoding": "chunked"}},
        {"headers": {"A": "b\r\nC: d"}},
    ],
)
def test_a_request_cannot_be_reframed(site, wrong):
    with pytest.raises(ZooError, match="wrong arguments"):
        request([f"* {site.host}/*"], url=site.serve("/"), **wrong)


@pytest.mark.parametrize(
    ("header", "secret", "pair"),
    [
        ("Authorization: Basic ada:{}", "open-sesame", b"ada:open-sesame"),
        ("Authorization: Basic {}", "ada:open-sesame", b"ada:open-sesame"),
        ("Authorization: Basic {}", base64.b64encode(b"ada:open-sesame").decode(), b"ada:open-sesame"),
        ("Authorization: Bearer {}", "open-sesame", b"x-access-token:open-sesame"),
    ],
)
def test_basic_authentication_is_sent_and_never_shown(site, header, secret, pair):
    def page(sent):
        if sent["authorization"] != f"Basic {base64.b64encode(pair).decode()}" or sent["range"]:
            return 401, {"www-authenticate": 'Basic realm="r"'}, ""
        return 200, {"x-seen": sent["authorization"]}, f"{sent['authorization']} open-sesame"

    site.pages["/"] = page
    secrets = Credential("api", f"http://{site.host}", header=header).entries([secret])
    found = request([site.host], secrets, url=f"http://{site.host}/", headers={"Range": "bytes=0-9"})
    assert (found["headers"]["x-seen"], found["body"]) == (f"Basic {MASK}", f"Basic {MASK} {MASK}")
