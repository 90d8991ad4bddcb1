"""What a Zoo needs from dom0, read from its settings, its hooks and its stored grants."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bridges.authority.grants import stored_loans
from bridges.host.paths import Home
from bridges.mcp.packages.commands import parse_launch
from bridges.search.engines import engines_of
from prime.deploy.firewall import Firewall, derive
from prime.deploy.model_urls import model_urls
from prime.event_hooks.find import find_hooks
from prime.home.secrets import secret_store
from prime.settings.schema import Settings
from zoolib.database import Database

_HOST_CAPS = ("web", "network")


@dataclass(frozen=True)
class Needs:
    firewall: Firewall
    peers: list[str]
    dashboard_port: int


def of(home: Home, settings: Settings) -> Needs:
    plain = settings.model_dump(mode="json")
    web = {f"{name}'s {cap}": plain["souls"][name]["caps"][cap] for name in settings.fleet for cap in _HOST_CAPS}
    roots = settings.paths.under(home)
    secrets = secret_store(roots).read()
    hooks = find_hooks(home, settings, secrets, os.environ)
    plain["hooks"] = [target.hook.url for target in hooks.targets.values()]
    plain["objects"] = [each.locator(home.root).peer.hints for each in settings.objects]
    for cap in _HOST_CAPS:
        for holder, hosts in _limited_grants(roots.database, cap):
            web.setdefault(f"{holder}'s {cap}", []).extend(hosts)
    for name, server in settings.mcp.servers.items():
        hosts = server.network if isinstance(server.network, list) else []
        web[f"mcp.servers.{name}"] = [*hosts, *server.download_hosts]
    if settings.activitypub.url:
        web["activitypub.hosts"] = settings.activitypub.hosts
    urls = list(model_urls(settings, secrets))
    if any(plain["souls"][name]["caps"]["search"] for name in settings.fleet) or _limited_grants(
        roots.database, "search"
    ):
        urls += [(engine.url, "search") for engine in engines_of(settings.search)]
    peers = [peer.qube for peer in settings.peers.by_name.values() if peer.qube]
    firewall = derive(plain, web, urls)
    firewall.closed += _found_later(settings)
    return Needs(firewall, peers, settings.dashboard.port)


def _found_later(settings: Settings) -> Iterator[str]:
    """Name what the Zoo dials without any setting that gives the host."""
    if settings.nostr.operator and not settings.nostr.proxy:
        yield "nostr.operator: those of your own DM relays that nostr.relays lacks"
    for name, server in settings.mcp.servers.items():
        if parse_launch(server.command):
            yield f"mcp.servers.{name}: the registry, so download its package before you apply the rules"


def _limited_grants(database: Path, cap: str) -> list[tuple[str, list[str]]]:
    """List the grants with a time or a count, which zoo.toml does not hold."""
    if not database.exists():
        return []
    with closing(Database(database, readonly=True)) as db:
        return stored_loans(db, cap)
