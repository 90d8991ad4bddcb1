from urllib.parse import urlsplit

import pytest

from bridges.gateway.platforms import PLATFORMS
from identities.keys import Key
from prime.deploy import needs
from prime.deploy.firewall import Firewall, derive
from prime.settings.load import load
from prime.settings.schema import Settings


def rules(firewall):
    return [rule.removeprefix("accept ") for rule, _ in firewall.rules()]


def settings(**tables):
    return Settings().model_dump(mode="json") | tables


def test_models_relays_grants_and_the_backup_each_open_their_host():
    models = [("http://192.0.2.7:8080/v1", "souls.sage.model"), ("https://API.example.org/v1", "model")]
    tables = settings(
        souls={"sage": {"enabled": True, "about": "https://not.example"}},
        nostr={"relays": ["wss://relay.example.org", "ws://127.0.0.1:7777"], "proxy": ""},
        backup={"git": "git@git.example.org:zoo.git"},
    )
    assert rules(derive(tables, {"querant": ["example.org", "[2001:db8::1]:81", "localhost:80"]}, models)) == [
        "specialtarget=dns",
        "dsthost=192.0.2.7 proto=tcp dstports=8080",
        "dsthost=2001:db8::1 proto=tcp dstports=81",
        "dsthost=api.example.org proto=tcp dstports=443",
        "dsthost=example.org proto=tcp dstports=80",
        "dsthost=example.org proto=tcp dstports=443",
        "dsthost=git.example.org proto=tcp dstports=22",
        "dsthost=relay.example.org proto=tcp dstports=443",
    ]


def test_a_url_that_the_zoo_does_not_dial_opens_nothing():
    activitypub = {"url": "https://zoo.example.org", "blocked": ["https://spam.example/"]}
    firewall = derive(settings(activitypub=activitypub), {})
    assert (rules(firewall), firewall.closed) == ([], [])


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_chat_platform_opens_its_own_hosts_or_else_the_server_in_its_place(platform):
    own = derive(settings(gateway={platform: {"url": None}}), {})
    assert own.openings and {port for _, port in own.openings} == {443}
    assert bool(own.closed) == (platform in ("discord", "qq"))  # These two name further hosts as they go.
    other = derive(settings(gateway={platform: {"url": "https://bots.example.org"}}), {})
    assert list(other.openings) == [("bots.example.org", 443)]


def test_the_chat_hosts_are_those_that_the_adapters_dial():
    from discord import Asset
    from discord.gateway import DiscordWebSocket
    from discord.http import Route
    from gateway.platforms.qqbot.constants import API_BASE, TOKEN_URL
    from gateway.platforms.whatsapp_cloud import GRAPH_API_BASE
    from telegram import Bot

    opened = derive(settings(gateway={name: {"url": None} for name in PLATFORMS}), {}).openings
    bot, discord = Bot("1:a"), (Route.BASE, Asset.BASE, str(DiscordWebSocket.DEFAULT_GATEWAY))
    for url in (*discord, bot.base_url, bot.base_file_url, API_BASE, TOKEN_URL, GRAPH_API_BASE):
        assert (urlsplit(url).hostname, 443) in opened


def test_a_browser_and_a_search_open_what_they_reach_and_an_open_mcp_program_is_named(new_zoo):
    new_zoo.configure(
        {
            "souls.sage.caps": {"browser": True, "network": ["shop.example.org:443"], "search": True},
            "search": {"provider": "searxng", "url": "https://find.example.org"},
            "mcp.servers.free": {"command": ["free"], "network": True},
        }
    )
    firewall = needs.of(new_zoo.home, load(new_zoo.home)).firewall
    assert {("shop.example.org", 443), ("find.example.org", 443)} <= firewall.openings.keys()
    assert "mcp.servers.free: the settings do not name its hosts" in firewall.closed


def test_relays_behind_a_proxy_open_only_the_proxy():
    nostr = {"relays": ["wss://relay.example.org"], "proxy": "socks5://192.0.2.9:9050"}
    assert rules(derive(settings(nostr=nostr), {})) == ["dsthost=192.0.2.9 proto=tcp dstports=9050"]


@pytest.mark.parametrize(
    "entry", ["*", "*.example.org", "a;reboot", "$(id).org", "a b", "-x", "[fe80::1%$x]", "x.onion"]
)
def test_what_no_rule_can_say_stays_closed_and_is_named(entry):
    firewall = Firewall()
    firewall.allow_grant(entry, "querant's web")
    assert (rules(firewall), len(firewall.closed)) == ([], 1)


def test_an_international_name_is_spelled_as_dns_knows_it():
    firewall = Firewall()
    firewall.allow_url("https://bücher.example", "model.url")
    assert rules(firewall)[1] == "dsthost=xn--bcher-kva.example proto=tcp dstports=443"


def test_a_models_provider_its_sign_in_its_fallbacks_and_its_proxy_are_opened(new_zoo):
    fallbacks = [{"provider": "anthropic", "name": "a"}, {"url": "https://spare.example/v1", "name": "b"}]
    sage = {"provider": "deepseek", "name": "c", "proxy": "socks://192.0.2.9:9050"}
    new_zoo.configure(
        {
            "model": {"provider": "chatgpt", "name": "m", "fallbacks": fallbacks},
            "souls.sage.model": sage,
            "souls.scribe.model": {"url": "https://off.example/v1"},
            "souls.scribe.enabled": False,
        }
    )
    openings = needs.of(new_zoo.home, load(new_zoo.home)).firewall.openings
    assert {place for place, reasons in openings.items() if "model" in reasons[0]} == {
        ("chatgpt.com", 443),
        ("auth.openai.com", 443),
        ("api.anthropic.com", 443),
        ("spare.example", 443),
        ("192.0.2.9", 9050),
    }


def test_hosts_that_are_learnt_only_later_are_named_as_closed(new_zoo):
    server = {"command": ["npx", "-y", "notes"], "download_hosts": ["files.example.org:443"]}
    new_zoo.configure({"nostr.operator": Key.generate().npub, "mcp.servers.notes": server})
    firewall = needs.of(new_zoo.home, load(new_zoo.home)).firewall
    assert ("files.example.org", 443) in firewall.openings
    assert {"nostr.operator", "mcp.servers.notes"} <= {text.partition(":")[0] for text in firewall.closed}
