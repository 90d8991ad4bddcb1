"""Checks of the relays and the peers that the settings name. Nothing is published."""

import asyncio
import shutil
from urllib.parse import urlsplit

from bridges.host.paths import Roots
from bridges.nostr.relay import Closed, connect
from bridges.peers.qrexec import CLIENT
from identities.keys import Key
from prime.doctor.examine import Findings, State
from prime.home.setup import prime_key
from prime.settings.schema import Settings
from zoolib.errors import ZooError, suggestion

ANSWER_SECONDS = 15


def _relays(settings: Settings, roots: Roots) -> Findings:
    nostr = settings.nostr
    urls = dict.fromkeys([*nostr.relays, *settings.kapnet.relays])

    async def try_all() -> list[tuple[State, str]]:
        return await asyncio.gather(*(_try(url, nostr.proxy, prime_key(roots)) for url in urls))

    if urls:
        yield from asyncio.run(try_all())
    if nostr.operator and not nostr.relays:
        yield "warning", "nostr.operator is set, but no DM can travel until nostr.relays names a relay"


async def _try(url: str, proxy: str, key: Key) -> tuple[State, str]:
    if (urlsplit(url).hostname or "").endswith(".onion") and not proxy:
        return "fault", f"{url} needs Tor; set nostr.proxy, such as socks5://127.0.0.1:9050"
    try:
        async with asyncio.timeout(ANSWER_SECONDS), connect(url, proxy) as relay:
            try:
                await relay.fetch({"kinds": [0], "authors": [key.public], "limit": 1}, [key])
            except Closed as error:
                return "fault", f"{url} will not be read ({error}); have it admit {key.npub}"
    except (ZooError, TimeoutError) as error:
        through = f" through {proxy}" if proxy else ""
        return "fault", f"{url} cannot be reached{through} ({str(error) or 'no answer'}); start it, or correct the URL"
    return "ok", f"{url} answers"


def _peers(settings: Settings, roots: Roots) -> Findings:
    kapnet = settings.kapnet
    for name, peer in settings.peers.by_name.items():
        unknown = [soul for soul in peer.caps.ask if soul not in ("*", "operator", *settings.souls) and "@" not in soul]
        if unknown:
            yield (
                "warning",
                f"peers.{name}.caps.ask names no soul {unknown[0]!r}. {suggestion(unknown[0], settings.souls)}",
            )
        elif peer.route == "qrexec" and not shutil.which(CLIENT):
            yield "fault", f"{name} is linked by qrexec, but there is no {CLIENT}; outside Qubes, link by Nostr"
        elif peer.route == "nostr" and not settings.nostr.relays:
            yield "fault", f"{name} is linked by Nostr, but nostr.relays is empty; set a relay that both Zoos use"
        elif peer.route == "kapnet" and not (kapnet.relays or kapnet.socket):
            yield "fault", f"{name} is linked by Kapnet, but nothing carries the braid; set kapnet.relays"
        else:
            yield "ok", f"{name} is set up for {peer.route}; `zoo peers ping {name}` tries the link"


CHECKS = {"relays": _relays, "peers": _peers}
