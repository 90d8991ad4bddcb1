import pytest

from bridges.flow.capability import Trusted, is_trusted
from bridges.flow.links import links_in, links_meant_by, spelling
from zoolib.errors import UsageError


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("See https://a.example/x.", "https://a.example/x"),
        ("[one](https://a.example/1)[two](https://a.example/2)", "https://a.example/2"),
        ("[![logo](https://a.example/l.png)](https://a.example/home)", "https://a.example/l.png"),
        ("(as in https://a.example/Mole_(animal)).", "https://a.example/Mole_(animal)"),
        ('<a href="https://a.example/?a=1&amp;b=2">', "https://a.example/?a=1&b=2"),
        ('{"url":"https:\\/\\/a.example\\/x"}', "https://a.example/x"),
        ("https://a.example", "https://a.example/#top"),
    ],
)
def test_a_link_is_found_however_its_text_sets_it_off(text, url):
    assert spelling(url) in links_in(text)


@pytest.mark.parametrize("changed", ["/page?x", "/page/", "/pag", "/p%61ge", "/PAGE", "/page?", "/x/../page"])
def test_no_variation_of_a_link_counts_as_that_link(changed):
    assert spelling(f"https://a.example{changed}") not in links_in("https://a.example/page")


@pytest.mark.parametrize(
    "echo", ["https://a.example/?d=Top-Secret", "https://a.example/?d=top%2dsec", "http://a.example/"]
)
def test_an_echo_of_the_request_is_no_link_of_the_strangers(echo):
    found = links_in(f"No hits for {echo} but https://a.example/other", unless_in="q=a.example%2F%3Fd%3DTop-Secret")
    assert found == {"https://a.example/other"}


def test_a_person_may_leave_the_scheme_out():
    assert "https://a.example/news" in links_meant_by("Read a.example/news, please.")
    assert not links_meant_by("Write to me@a.example")


def test_a_wildcard_trusts_hosts_and_no_other_party():
    trusted = Trusted.parse_scope(["*", "@Beta", "mcp:notes", "127.0.0.1:81"])
    parties = ["a.example", "@beta", "mcp:notes", "127.0.0.1:81", "127.0.0.1:82", "@gamma", "nostr", "mcp:mail"]
    assert [party for party in parties if is_trusted(trusted, party)] == parties[:4]
    with pytest.raises(UsageError, match="no scheme or path"):
        Trusted.parse_scope(["https://a.example/x"])
