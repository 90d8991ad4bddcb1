"""Which URLs a token may be sent to."""

from urllib.parse import urlsplit

from bridges.host.hosts import address_of


def is_loopback(url: str) -> bool:
    address = address_of(host := urlsplit(url).hostname or "")
    return address.is_loopback if address else host == "localhost"


def check_private(url: str) -> str:
    if urlsplit(url).scheme != "https" and not is_loopback(url):
        raise ValueError("plain http would show tokens to the network; use https, or a loopback address")
    return url
