"""`[nostr]`: the relays to use, and whose messages are the operator's. With no relay the Zoo dials nothing."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from identities.errors import ZooError
from identities.keys import encode_name, parse_name
from prime.settings.base import Section


def _check_url(url: str, schemes: tuple[str, ...], example: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in schemes or not parts.hostname or parts.port == 0 or " " in url or not url.isprintable():
        raise ValueError(f"expected a URL such as {example}")
    if parts.username or parts.password or parts.fragment:
        raise ValueError("this URL may hold no password and no #fragment")
    return parts._replace(netloc=parts.netloc.lower(), path="" if parts.path == "/" else parts.path).geturl()


def _check_relay(url: str) -> str:
    return _check_url(url, ("ws", "wss"), "wss://relay.example.org")


def _check_proxy(url: str) -> str:
    return url and _check_url(url, ("socks5", "socks5h"), "socks5://127.0.0.1:9050")


def _check_npub(text: str) -> str:
    try:
        return text and encode_name("npub", parse_name("npub", text))
    except ZooError as error:
        raise ValueError(str(error)) from None


Relays = Annotated[list[Annotated[str, AfterValidator(_check_relay)]], Field(max_length=16)]
Npub = Annotated[str, AfterValidator(_check_npub)]


class NostrSettings(Section):
    table = "nostr"

    relays: Relays = []
    proxy: Annotated[str, AfterValidator(_check_proxy)] = ""
    operator: Npub = ""
    profiles: bool = True  # Give each key that publishes a profile, unless it has one.
