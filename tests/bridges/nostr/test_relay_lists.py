"""Which relays of somebody's list are dialled. Only loopback servers of the test's own are ever reached."""

import asyncio
import socket

import nostr_sdk as sdk
import pytest

from bridges.nostr import dial
from bridges.nostr.dial import Dialer
from bridges.nostr.relay import Dropped
from bridges.nostr.relay_lists import MAX_LISTED, dialer_for, find_dm_relays, listed
from bridges.nostr.settings import NostrSettings
from identities.keys import Key
from identities.nostr import dm, nip04, nip19
from identities.nostr.events import sign_event
from tests.bridges.nostr.test_relay import socks_proxy
from tests.support.shipped_relays import PlainRelay

KEY, OTHER = Key.generate(), Key.generate()
LISTED = Dialer("", frozenset())


def relay_list(kind, *tags, date=1):
    return sign_event(KEY, kind, "", list(tags), date)


def test_the_newest_list_counts_and_only_its_first_good_urls():
    bad = ["https://a.example", "wss://u:p@a.example", "wss://a.example:99999", "wss://[", "", "wss://a/" + "x" * 200]
    good = [f"wss://r{number}.example" for number in range(1000)]
    tags = [[], ["relay"], *(["relay", url] for url in [*bad, " wss://R0.example/", *good])]
    lists = [relay_list(10050, *tags, date=2), relay_list(10050, ["relay", "wss://old.example"])]
    assert listed(lists, 10050) == good[:MAX_LISTED]


def test_a_general_list_is_read_by_its_markers():
    lists = [relay_list(10002, ["r", "wss://both"], ["r", "wss://in", "read"], ["r", "wss://out", "write"])]
    assert listed(lists, 10002, "read") == ["wss://both", "wss://in"]
    assert listed(lists, 10002, "write") == ["wss://both", "wss://out"]


@pytest.mark.parametrize("proxy", ["", "socks5://127.0.0.1:9050"])
def test_a_list_may_name_only_public_hosts(proxy):
    objection = Dialer(proxy, frozenset()).objection
    for host in ("127.0.0.1", "[::1]", "[::ffff:10.0.0.1]", "192.168.1.2", "127.1", "0x7f.0x1", "localhost.", "a.lan"):
        assert "not public" in objection(f"ws://{host}:4869"), host
    assert objection("wss://relay.example.org") == ""
    assert objection("ws://hidden.onion") == ("" if proxy else "it needs Tor")


def test_only_the_operators_list_may_name_a_private_host_and_only_one_of_the_settings():
    settings = NostrSettings(relays=["ws://10.0.0.1:1"], operator=KEY.npub)
    assert not dialer_for(KEY.public, settings).objection("ws://10.0.0.1:2")
    assert dialer_for(KEY.public, settings).objection("ws://10.0.0.2:1")
    assert dialer_for(OTHER.public, settings).objection("ws://10.0.0.1:2")


def test_a_listed_name_is_resolved_once_and_dialled_only_if_its_address_is_public(monkeypatch):
    async def main(url):
        async with LISTED.connect(url.replace("127.0.0.1", "relay.example.org"), KEY) as relay:
            return await relay.fetch({"kinds": [1]})

    def to_loopback(host, *more, **options):
        names.append(host)
        return resolve("127.0.0.1", *more, **options)

    names, resolve = [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", to_loopback)
    with PlainRelay().running() as server:
        with pytest.raises(Dropped, match="not public"):
            asyncio.run(main(server.url))
        monkeypatch.setattr(dial, "is_public", lambda address: True)
        assert asyncio.run(main(server.url)) == []
    assert names.count("relay.example.org") == 2


def test_a_dm_list_is_sought_where_the_key_writes_and_only_the_proxy_learns_that_name(monkeypatch):
    async def ours(filter):
        return [relay_list(10002, ["r", "ws://out.example.org", "write"], ["r", "wss://in.example.org", "read"])]

    async def main(server):
        async with socks_proxy(int(server.url.rpartition(":")[2]), asked, asyncio.Event()) as proxy:
            dialer = Dialer(proxy, frozenset())
            assert await find_dm_relays(KEY.public, ours, dialer) == ["wss://in.example.org"]
            server.events.append(relay_list(10050, ["relay", "wss://dms.example.org"]))
            assert await find_dm_relays(KEY.public, ours, dialer) == ["wss://dms.example.org"]

    asked, resolved, resolve = [], [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *more: resolved.append(host) or resolve("127.0.0.1", *more))
    with PlainRelay().running() as server:
        asyncio.run(main(server))
    assert asked == ["out.example.org"] * 2 and set(resolved) <= {"127.0.0.1"}


def test_nostr_sdk_reads_our_nprofile():
    urls = [f"wss://r{number}.example.org" for number in range(4)]
    profile = sdk.Nip19Profile.from_bech32(nip19.nprofile(KEY.public, ["wss://a/" + "x" * 300, *urls]))
    assert (profile.public_key().to_hex(), [str(url) for url in profile.relays()]) == (KEY.public, urls[:3])


def test_older_amethysts_line_before_a_kind_4_text_is_dropped():
    content = nip04.encrypt(OTHER, KEY.public, "[//]: # (nip18)\nstatus")
    assert dm.unseal(KEY, sign_event(OTHER, 4, content, [["p", KEY.public]], 1)).text == "status"
