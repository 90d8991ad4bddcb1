"""`[nostr]`: the relays to use, and whose messages are the operator's. With no relay the Zoo dials nothing."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from bridges.host.table import Table
from bridges.nostr.capability import as_npub


def _check_url(url: str, schemes: tuple[str, ...], example: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in schemes or not parts.hostname or parts.port == 0 or " " in url or not url.isprintable():
        raise ValueError(f"expected a URL such as {example}")
    if parts.username or parts.password or parts.fragment:
        raise ValueError("this URL may hold no password and no #fragment")
    return parts._replace(netloc=parts.netloc.lower(), path="" if parts.path == "/" else parts.path).geturl()


def check_relay(url: str) -> str:
    return _check_url(url.strip(), ("ws", "wss"), "wss://relay.example.org")


def _check_relays(urls: list[str]) -> list[str]:
    return list(dict.fromkeys(map(check_relay, urls)))


def _check_proxy(url: str) -> str:
    example = "socks5://127.0.0.1:9050"
    if url and (urlsplit(url).path.strip("/") or "?" in url or not urlsplit(url).port):
        raise ValueError(f"expected just a host and a port, such as {example}")
    return url and _check_url(url, ("socks5", "socks5h"), example)


Relays = Annotated[list[str], Field(max_length=16), AfterValidator(_check_relays)]
Npub = Annotated[str, AfterValidator(as_npub)]


class NostrSettings(Table):
    relays: Relays = []
    proxy: Annotated[str, AfterValidator(_check_proxy)] = ""
    operator: Annotated[str, AfterValidator(lambda text: text and as_npub(text))] = ""
    dm: Literal["auto", "nip17", "nip04"] = "auto"
    alerts: bool = True  # Send the operator alerts, and calls that wait for approval.
    profiles: bool = True  # Give each key that publishes a profile, unless it has one.
