"""Finds the relays at which somebody takes DMs, from the lists that they have published (NIP-17, NIP-65)."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from bridges.nostr.dial import Dialer
from bridges.nostr.relay import Closed, Dropped, Filter
from bridges.nostr.settings import NostrSettings, check_relay
from identities.keys import Key
from identities.nostr import nip19
from identities.nostr.dm import DM_RELAYS, RELAYS
from identities.nostr.events import Event

MAX_LISTED = 5  # NIP-17 advises three at most, and NIP-65 four.
MAX_URL_CHARS = 200
LOOKUP_SECONDS = 10


def dialer_for(public: str, settings: NostrSettings) -> Dialer:
    """Give the rules for the relays that a key lists: public addresses only.

    The operator's list may also name another port of a host that is in `nostr.relays`.
    """
    hosts = [urlsplit(url).hostname or "" for url in settings.relays] if nip19.npub(public) == settings.operator else []
    return Dialer(settings.proxy, frozenset(hosts))


async def find_dm_relays(public: str, fetch: Callable[[Filter], Awaitable[list[Event]]], dialer: Dialer) -> list[str]:
    """Give a key's DM relays, or else the relays that it reads. `fetch` asks the relays of the settings.

    If those hold only the general list, the DM relay list is looked for where the key writes.
    """
    lists = await fetch({"kinds": [DM_RELAYS, RELAYS], "authors": [public], "limit": 4})
    if not any(event["kind"] == DM_RELAYS for event in lists):
        wanted: Filter = {"kinds": [DM_RELAYS], "authors": [public], "limit": 1}
        lists += await fetch_from(listed(lists, RELAYS, "write"), dialer, Key.generate(), wanted)
    return listed(lists, DM_RELAYS) or listed(lists, RELAYS, "read")


def listed(untrusted_lists: Iterable[Event], kind: int, marker: str = "") -> list[str]:
    """Give the first well-formed URLs of the newest list of a kind. In a general list they must suit `marker`."""
    of_kind = [event for event in untrusted_lists if event["kind"] == kind]
    urls: dict[str, None] = {}
    for row in max(of_kind, key=lambda event: event["created_at"])["tags"] if of_kind else ():
        suits = row[:1] == ["relay"] if kind == DM_RELAYS else row[:1] == ["r"] and row[2:3] in ([], [""], [marker])
        if suits and len(row) > 1 and len(row[1]) <= MAX_URL_CHARS and row[1].isascii():
            with suppress(ValueError):
                urls[check_relay(row[1])] = None
    return list(urls)[:MAX_LISTED]


async def fetch_from(urls: Iterable[str], dialer: Dialer, key: Key, filter: Filter) -> list[Event]:
    """Ask each relay once, on a connection of its own. One that fails gives nothing."""

    async def ask(url: str) -> list[Event]:
        with suppress(Dropped, TimeoutError):
            async with asyncio.timeout(LOOKUP_SECONDS), dialer.connect(url, key) as relay:
                with suppress(Closed):
                    return await relay.fetch(filter)
        return []

    return [event for found in await asyncio.gather(*map(ask, urls)) for event in found]
