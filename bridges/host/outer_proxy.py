"""Chooses the operator's own proxy, through which Prime reaches a model or an MCP server."""

import ipaddress
from urllib.parse import urlsplit


def is_this_machine(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return (address := ipaddress.ip_address(host)).is_loopback or address.is_unspecified
    except ValueError:
        return host.rpartition(".")[2] == "localhost"


def proxy_for(url: str, setting: str) -> str | None:
    """Choose the proxy: the setting, or else the environment's, which is never used for this machine."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    if not setting and not is_this_machine(url) and not proxy_bypass(parts.netloc):
        setting = getproxies().get(parts.scheme) or getproxies().get("all", "")
    scheme, _, address = setting.rpartition("://")
    return f"{'socks5' if scheme == 'socks' else scheme or 'http'}://{address}" if setting else None
