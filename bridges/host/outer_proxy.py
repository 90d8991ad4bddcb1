"""Chooses the operator's own proxy, through which Prime reaches a model or an MCP server."""

from urllib.parse import urlsplit

from bridges.host.hosts import address_of


def is_this_machine(url: str) -> bool:
    address = address_of(host := urlsplit(url).hostname or "")
    return address.is_loopback or address.is_unspecified if address else host.rpartition(".")[2] == "localhost"


def proxy_for(url: str, setting: str) -> str | None:
    """Choose the proxy: the setting, or else the environment's, which is never used for this machine."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    if not setting and not is_this_machine(url) and not proxy_bypass(parts.netloc):
        setting = getproxies().get(parts.scheme) or getproxies().get("all", "")
    scheme, _, address = setting.rpartition("://")
    return f"{'socks5' if scheme == 'socks' else scheme or 'http'}://{address}" if setting else None
