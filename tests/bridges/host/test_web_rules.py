import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.host import hosts, web_rules
from bridges.host.web_rules import Request, decide, narrows
from bridges.web.reach import Reach

SCOPE = ["a.org", "POST a.org/v1/notes/*", "PUT a.org/repos/*/pulls", "PUT a.org/@me%2fkit", "GET b.org/docs/*"]


def request(line, headers=None, body=b""):
    method, rest = line.split()
    return Request.of(method, hosts.parse_url(f"https://{rest}"), (headers or {}).items(), body)


@pytest.mark.parametrize(
    ("decision", "lines"),
    [
        ("allow", ["GET a.org/x", "HEAD a.org", "OPTIONS a.org/x", "GET a.org/%2e%2e/x", "HEAD b.org/docs/a/b"]),
        ("allow", ["POST a.org/v1/notes/1/tags?x=y", "POST A.org./v1/%6Eotes/", "POST a.org/v1/x/../notes/a%2Fb"]),
        ("allow", ["PUT a.org/repos/zoo/pulls", "PUT a.org/@me%2Fkit", "POST a.org/v1/notes/.hidden"]),
        ("ask", ["POST a.org/v1/notes", "POST a.org/v1/notesx/1", "DELETE a.org/v1/notes/1", "TRACE a.org/"]),
        ("ask", ["POST a.org/v1/notes/../keys", "POST a.org/x?/v1/notes/1", "POST a.org/r.git/git-upload-pack"]),
        ("ask", [f"POST a.org/v1/notes/{up}keys" for up in ("%2e%2e/", "..%2f", "..;/", "..%5c", "%252e%252e/")]),
        ("ask", [f"POST a.org/v1/notes/{up}/keys" for up in ("%c0%ae%c0%ae", "%u002e%u002e", "．．")]),
        ("ask", [f"PUT a.org/repos/{step}/pulls" for step in ("a/b", "a%2Fb", "", "%2e", "a%3f", "a;b", "a%00")]),
        ("ask", ["POST a.org/v1/notes/1?_method=DELETE", "GET a.org/x?a=b&%5Fmethod=delete"]),
        ("refuse", ["GET b.org/", "POST b.org/docs/a", "GET b.org/docs/%2e%2e/a", "GET c.org/", "GET a.org:81/"]),
    ],
)
def test_what_a_grant_decides(decision, lines):
    assert {line: decide(SCOPE, request(line)) for line in lines} == dict.fromkeys(lines, decision)


@pytest.mark.parametrize(
    ("line", "headers", "body"),
    [
        ("GET a.org/x", {"X-HTTP-Method-Override": "DELETE"}, b""),
        ("GET a.org/x", {"x_http_method": "put"}, b""),
        ("GET a.org/x", {}, b"a body"),
        ("POST a.org/x", {"X-HTTP-Method-Override": "GET"}, b""),
        ("POST a.org/v1/notes/1", {"X-Method-Override": "GET, DELETE"}, b""),
        ("POST a.org/v1/notes/1", {"X-Original-URL": "/admin"}, b""),
        ("POST a.org/v1/notes/1", {}, b"_method=DELETE"),
        ("POST a.org/v1/notes/1", {}, b'{"a": 1, "\\u005fmethod": "DELETE"}'),
        ("POST a.org/v1/notes/1", {}, b'--b\r\nContent-Disposition: form-data; name="_method"\r\n\r\nDELETE'),
    ],
)
def test_a_request_in_disguise_waits(line, headers, body):
    assert decide(SCOPE, disguised := request(line, headers, body)) == "ask"
    assert decide([*SCOPE, web_rules.entry_for(disguised)], disguised) == "allow"


def test_a_body_that_only_speaks_of_a_method_passes():
    body = b'{"method": "a", "payment_method": "b", "text": "set \\"_method\\" in the form"}'
    assert decide(SCOPE, request("POST a.org/v1/notes/1", body=body)) == "allow"


@pytest.mark.parametrize(
    "entry",
    [
        "POST a.org",
        "POST https://a.org/x",
        "POST a.org/x?y",
        "POST a.org/a*",
        "POST a.org/../x",
        "a.org b.org",
        "P a*/",
    ],
)
def test_a_wrong_rule_is_refused(entry):
    with pytest.raises(ValueError, match=r"is no rule|no plain path|is no host"):
        web_rules.parse_rule(entry)


def test_a_rule_has_one_spelling():
    assert str(web_rules.parse_rule(" post  A.org:8443/%7eada/é%2f/* ")) == "POST a.org:8443/~ada/%C3%A9%2F/*"


@pytest.mark.parametrize(
    ("entry", "within", "expected"),
    [
        ("POST a.org/v1/notes/7", "POST a.org/v1/*", True),
        ("POST a.org/v1/*/x", "* *.org/v1/*", True),
        ("GET a.org/docs/*", "a.org", True),
        ("a.org", "* a.org/*", True),
        ("POST a.org/x", "a.org", False),
        ("a.org", "POST a.org/*", False),
        ("a.org", "GET a.org/*", False),
        ("* a.org/x", "POST a.org/x", False),
        ("POST a.org/v1/*", "POST a.org/v1/*/x", False),
        ("POST a.org/*", "POST a.org/*/*", False),
    ],
)
def test_delegation_only_narrows(entry, within, expected):
    assert narrows([entry], [within]) is expected


def paths(*steps):
    return st.lists(st.sampled_from(steps), min_size=1, max_size=3).map("/".join)


RULES = st.just("a.org") | st.builds("{} a.org/{}".format, st.sampled_from(["GET", "POST", "*"]), paths("a", "*", ""))
LINES = st.builds("{} a.org/{}".format, st.sampled_from(["GET", "HEAD", "POST"]), paths("a", "b", "", "%2e%2e", "%2f"))


@given(RULES, st.lists(RULES, max_size=6), st.lists(LINES, min_size=10, max_size=20))
def test_a_narrower_grant_never_decides_more_kindly(entry, within, lines):
    rank = ["refuse", "ask", "allow"].index
    if narrows([entry], within):
        assert all(rank(decide([entry], request(line))) <= rank(decide(within, request(line))) for line in lines)


@pytest.mark.parametrize("address", ["127.0.0.1", "10.1.2.3", "169.254.1.1", "::1", "::ffff:127.0.0.1"])
def test_an_address_that_is_not_public_needs_an_entry_that_fits(address):
    def may_dial(*entries):
        return Reach.of("sage", "web", ["*", "* */*", *entries]).may_dial(request("POST a.org/x"), address)

    place = hosts.parse_entry(str(hosts.Place(address)))
    assert may_dial(str(place)) and may_dial(f"POST {place}/x")
    assert not may_dial() and not may_dial(f"POST {place}/y") and not may_dial(f"{place}:81")
