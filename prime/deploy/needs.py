"""What a Zoo needs from dom0, read from its settings, its hooks and its stored grants."""

import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bridges.authority.grants import stored_loans
from bridges.host.paths import Home
from prime.deploy.firewall import Firewall, derive
from prime.deploy.model_urls import model_urls
from prime.event_hooks.find import find_hooks
from prime.home.secrets import secret_store
from prime.settings.schema import Settings
from zoolib.database import Database


@dataclass(frozen=True)
class Needs:
    firewall: Firewall
    peers: list[str]
    dashboard_port: int


def of(home: Home, settings: Settings) -> Needs:
    plain = settings.model_dump(mode="json")
    web = {f"{name}'s web": plain["souls"][name]["caps"]["web"] for name in settings.fleet}
    roots = settings.paths.under(home)
    secrets = secret_store(roots).read()
    hooks = find_hooks(home, settings, secrets, os.environ)
    plain["hooks"] = [target.hook.url for target in hooks.targets.values()]
    plain["objects"] = [each.locator(home.root).peer.hints for each in settings.objects]
    for holder, hosts in _limited_web_grants(roots.database):
        web.setdefault(f"{holder}'s web", []).extend(hosts)
    if settings.activitypub.url:
        web["activitypub.hosts"] = settings.activitypub.hosts
    peers = [peer.qube for peer in settings.peers.by_name.values() if peer.qube]
    return Needs(derive(plain, web, model_urls(settings, secrets)), peers, settings.dashboard.port)


def _limited_web_grants(database: Path) -> list[tuple[str, list[str]]]:
    """List the `web` grants with a time or a count, which zoo.toml does not hold."""
    if not database.exists():
        return []
    with closing(Database(database, readonly=True)) as db:
        return stored_loans(db, "web")
