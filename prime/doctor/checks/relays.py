"""Checks of the relays and the peers that the settings name. Only a test DM from the Zoo to itself is sent."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from functools import partial

from bridges.host.paths import Roots
from bridges.nostr import cures
from bridges.nostr.dial import Dialer
from bridges.nostr.pool import Problem, refusal
from bridges.nostr.reader import try_round_trip
from bridges.nostr.relay import Closed, Filter, Relay
from bridges.nostr.relay_lists import dialer_for, fetch_from, find_dm_relays
from bridges.nostr.settings import NostrSettings
from bridges.peers.qrexec import CLIENT
from identities.keys import Key
from identities.nostr import nip19
from prime.doctor.examine import Findings, State
from prime.home.setup import prime_key
from prime.settings.schema import Settings
from zoolib.errors import ZooError, suggestion

ANSWER_SECONDS = 20

Trial = Callable[[Relay], Awaitable[Problem | None]]


def _relays(settings: Settings, roots: Roots) -> Findings:
    nostr = settings.nostr
    if nostr.relays or settings.kapnet.relays:
        yield from asyncio.run(_try_all(settings, prime_key(roots)))
    if nostr.operator and nostr.operator == prime_key(roots).npub:
        yield "fault", cures.OWN_KEY
    if nostr.operator and not nostr.relays:
        yield "warning", "nostr.operator is set, but no DM can travel until nostr.relays names a relay"


async def _try_all(settings: Settings, key: Key) -> list[tuple[State, str]]:
    nostr = settings.nostr
    trials: dict[str, tuple[Trial, str]] = dict.fromkeys([*nostr.relays, *settings.kapnet.relays], (_read, "answers"))
    if nostr.operator or settings.peers.npubs_by_nostr():
        round_trip = partial(try_round_trip, preference=nostr.dm)
        trials |= dict.fromkeys(nostr.relays, (round_trip, "takes a DM and hands it over"))
    found = await asyncio.gather(*(_try(url, Dialer(nostr.proxy), key, *trial) for url, trial in trials.items()))
    if nostr.operator and (working := [url for url, (state, _) in zip(trials, found, strict=True) if state == "ok"]):
        found += await _try_operators(nostr, [url for url in working if url in nostr.relays], key)
    return found


async def _try_operators(nostr: NostrSettings, working: list[str], key: Key) -> list[tuple[State, str]]:
    """Try the operator's own DM relays. They get no test DM, which a client might announce."""
    public = nip19.parse_public(nostr.operator)
    dialer = dialer_for(public, nostr)
    urls = await find_dm_relays(public, partial(fetch_from, working, Dialer(nostr.proxy), key), dialer)
    if not urls:
        return [("warning", cures.NO_LIST)]
    trial = _connect_only, "answers; as one of your own DM relays, it got no test DM"
    return await asyncio.gather(*(_try(url, dialer, key, *trial) for url in urls if url not in nostr.relays))


async def _try(url: str, dialer: Dialer, key: Key, trial: Trial, success: str) -> tuple[State, str]:
    try:
        async with asyncio.timeout(ANSWER_SECONDS), dialer.connect(url, key) as relay:
            problem = await trial(relay)
    except (ZooError, TimeoutError) as error:
        through = f" through {dialer.proxy}" if dialer.proxy else ""
        problem = Problem(
            f"cannot be reached{through}: {str(error) or 'no answer'}", cures.cure_for_dialing(url, dialer, str(error))
        )
    if problem is None:
        return "ok", f"{url} {success}"
    return "warning" if problem.patience else "fault", f"{url} {problem.text}. {problem.cure}"


async def _read(relay: Relay) -> Problem | None:
    wanted: Filter = {"kinds": [0], "authors": [relay.key.public], "limit": 1}
    try:
        await relay.fetch(wanted)
    except Closed as error:
        return refusal(relay, "will not be read", str(error))
    return None


async def _connect_only(relay: Relay) -> None:
    """Ask nothing, since a relay for DMs may let only its members read."""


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
