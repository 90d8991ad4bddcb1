"""The hosts that a Zoo's settings name, as `qvm-firewall` rules. No I/O."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from bridges.host.hosts import address_of
from zoolib.text import one_line

_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443, "ssh": 22, "git": 9418}
_PORTS |= dict.fromkeys(["socks", "socks5", "socks5h"], 1080)
# The settings whose URLs Prime dials. Any other may be the Zoo's own address, or one that it blocks.
_DIALLED = (
    "backup.git",
    "hooks",
    "objects.url",
    "mcp.servers.*.url",
    "gateway.*.url",
)
# Where a chat platform's API, its stream of events and its attachments are.
_CHAT_HOSTS = {
    "discord": ("discord.com", "gateway.discord.gg", "cdn.discordapp.com"),
    "qq": ("bots.qq.com", "api.sgroup.qq.com", "multimedia.nt.qq.com.cn"),
    "telegram": ("api.telegram.org",),
    "whatsapp": ("graph.facebook.com", "lookaside.fbsbx.com"),
}
# The hosts that a platform names only when they are needed.
_CHAT_GAPS = {
    "discord": "the regional host on which it resumes a connection, such as gateway-us-east1-b.discord.gg",
    "qq": "the host under myqcloud.com to which the bot uploads a file",
}
_HOST_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_SCP_REMOTE = re.compile(r"(?:[^@/:]+@)?([^@/:]+):(?!//)")


@dataclass
class Firewall:
    openings: dict[tuple[str, int], list[str]] = field(default_factory=dict)  # Host and port: who needs it.
    closed: list[str] = field(default_factory=list)  # What no rule can say, and so stays shut.

    def allow_url(self, url: str, why: str) -> None:
        try:
            parts = urlsplit(url)
            self._allow(parts.hostname or "", [parts.port or _PORTS[parts.scheme]], why)
        except (ValueError, KeyError):
            self.closed.append(f"{why}: its host and port are not clear")

    def allow_grant(self, entry: str, why: str) -> None:
        """Open the firewall for an entry of `web` or `network`: a host, perhaps with a method, a port and a path."""
        entry = re.sub(r"^[A-Z*-]+ (?=\S*/)", "", entry)
        try:
            parts = urlsplit(f"//{entry}")
            self._allow(parts.hostname or "", [parts.port] if parts.port else [80, 443], why)
        except ValueError:
            self._allow(entry, [80, 443], why)  # A bare IPv6 address.

    def rules(self) -> Iterator[tuple[str, str]]:
        """Yield each rule, and who needs it. Rules go to a shell in dom0, so every part of one has been checked."""
        if any(address_of(host) is None for host, _ in self.openings):
            yield "accept specialtarget=dns", "the names below"
        for (host, port), reasons in sorted(self.openings.items()):
            yield f"accept dsthost={host} proto=tcp dstports={port}", one_line(", ".join(dict.fromkeys(reasons)))

    def _allow(self, host: str, ports: Iterable[int], why: str) -> None:
        host = host.rstrip(".")
        address = address_of(host)
        if host == "localhost" or (address and address.is_loopback):
            return
        with suppress(UnicodeError):
            host = host.encode("idna").decode()
        if "*" in host:
            self.closed.append(f"{why}: {one_line(host)} is a pattern, and qvm-firewall takes only whole names")
        elif host.endswith(".onion") or "%" in host or not (address or _HOST_NAME.fullmatch(host)):
            self.closed.append(f"{why}: {one_line(host)!r} is no host that qvm-firewall can look up")
        else:
            for port in ports:
                self.openings.setdefault((host, port), []).append(why)


def derive(
    settings: Mapping[str, Any], web: Mapping[str, Iterable[str]], models: Iterable[tuple[str, str]] = ()
) -> Firewall:
    """Work out the firewall that a Zoo needs.

    `settings` is all of zoo.toml, as plain data. `web` gives lists of hosts, by who needs them.

    `models` has each URL that a model's calls go to, and why.
    """
    firewall = Firewall()
    for url, why in models:
        firewall.allow_url(url, why)
    enabled = {name: soul for name, soul in settings["souls"].items() if soul["enabled"]}
    dialled = (*_DIALLED, *(["nostr.proxy"] if settings["nostr"]["proxy"] else ["nostr.relays", "kapnet.relays"]))
    for key, text in _strings({**settings, "souls": enabled}):
        if "://" in text and not text.startswith("file:") and any(fnmatchcase(key, pattern) for pattern in dialled):
            firewall.allow_url(text, key)
    for name, chat in settings["gateway"].items():
        if chat and not chat["url"]:
            for host in _CHAT_HOSTS[name]:
                firewall.allow_url(f"https://{host}", f"gateway.{name}")
            if name in _CHAT_GAPS:
                firewall.closed.append(f"gateway.{name}: {_CHAT_GAPS[name]}")
    for name, server in settings["mcp"]["servers"].items():
        if server["network"] is True:
            firewall.closed.append(f"mcp.servers.{name}: the settings do not name its hosts")
    if remote := _SCP_REMOTE.match(settings["backup"]["git"]):
        firewall.allow_url(f"ssh://{remote[1]}", "backup.git")
    for holder, entries in web.items():
        for entry in entries:
            firewall.allow_grant(entry, holder)
    return firewall


def _strings(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key.lstrip("."), value
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _strings(item, f"{key}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, key)
