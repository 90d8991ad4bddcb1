import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.host import hosts
from bridges.web.capability import Web
from zoolib.errors import ZooError


@pytest.mark.parametrize(
    ("entry", "url", "covered"),
    [
        ("example.org", "https://EXAMPLE.org./a", True),
        ("example.org", "http://example.org:443/", True),
        ("example.org", "http://example.org:8080/", False),
        ("example.org", "https://www.example.org/", False),
        ("example.org", "https://example.org.example.net/", False),
        ("example.org:8443", "https://example.org/", False),
        ("*.example.org", "https://a.b.example.org/", True),
        ("*.example.org", "https://example.org/", False),
        ("*.example.org", "https://badexample.org/", False),
        ("Bücher.example", "https://xn--bcher-kva.example/", True),
        ("*", "https://example.net/", True),
        ("*", "http://127.0.0.1/", False),
        ("*.0.0.1", "http://127.0.0.1/", False),
        ("127.0.0.1:8080", "http://127.0.0.1:8080/", True),
        ("127.0.0.1:8080", "http://127.0.0.1:8081/", False),
        ("[::1]:8080", "http://[0:0::1]:8080/", True),
    ],
)
def test_what_an_entry_covers(entry, url, covered):
    assert hosts.covers([entry], hosts.place_of(hosts.parse_url(url))) is covered


@pytest.mark.parametrize(
    "entry", ["", "https://example.org", "example.org/a", "a*.org", "a.org:0", "a.org:70000", "[:]"]
)
def test_a_wrong_entry_shows_the_right_forms(entry):
    with pytest.raises(ValueError, match="no scheme or path"):
        hosts.parse_entry(entry)


@pytest.mark.parametrize(
    "url",
    ["file:///tmp/a", "example.org", "http://", "http://a@example.org/", "http://a.org:0/", "http://*/", "http://a b/"],
)
def test_only_plain_web_urls_are_taken(url):
    with pytest.raises(ZooError):
        hosts.parse_url(url)


@given(st.text(), st.sampled_from(["", "http://", "https://[", "http://xn--", "http://a:"]))
def test_any_text_is_a_url_or_is_refused_plainly(text, start):
    try:
        place = hosts.place_of(hosts.parse_url(start + text))
    except ZooError:
        return
    assert hosts.covers([place.entry], place)


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.8 224.0.0.1 255.255.255.255
    :: ::1 fe80::1 fc00::1 fec0::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1""".split(),
)
def test_an_address_that_is_not_public_is_dialled_only_if_named(address):
    assert not hosts.may_dial(["*", "example.org"], address, 80)
    assert hosts.may_dial([hosts.Place(address).entry], address, 80)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
def test_a_public_address_needs_no_entry(address):
    assert hosts.may_dial(["example.org"], address, 443)


@pytest.mark.parametrize(
    ("scope", "within", "narrows"),
    [
        (["a.example.org", "*.b.example.org"], ["*.example.org"], True),
        (["*.example.org"], ["*.example.org"], True),
        (["example.org:443"], ["example.org"], True),
        (["example.org"], ["example.org:443"], False),
        (["*.example.org"], ["a.example.org"], False),
        (["*"], ["*.org"], False),
        (["10.0.0.1"], ["*"], False),
    ],
)
def test_delegation_only_narrows(scope, within, narrows):
    assert Web.narrows(scope, within) is narrows
