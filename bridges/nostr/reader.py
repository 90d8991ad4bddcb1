"""Reads the DMs to Prime and to the souls, and checks that a relay does hand them over."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from bridges.host.events import Topic
from bridges.nostr import cures
from bridges.nostr import relay as wire
from bridges.nostr.pool import Job, Pool, Problem, refusal
from bridges.nostr.relay import Closed, Filter, Relay
from identities.keys import Key
from identities.nostr import dm
from identities.nostr.events import Event, tag
from zoolib.aio import first
from zoolib.clock import Clock

BACKLOG_SECONDS = 7 * 86400  # How far back DMs are fetched.
MAX_CONNECTIONS = 64  # For souls, to one relay.
PROBE_SECONDS = 600  # How long a relay is asked to keep a test DM.
_NAMES = {dm.GIFT_WRAP: "DMs", dm.OLD_DM: "DMs by NIP-04"}


@dataclass(eq=False)
class DmReader:
    pool: Pool
    clock: Clock
    key: Key
    souls: Mapping[str, Key]
    correspondents: frozenset[str]  # Whose DMs are read.
    preference: str  # The setting `nostr.dm`.
    messages: Topic[dm.Message]

    def __post_init__(self) -> None:
        self._failing: set[str] = set()  # The relays whose last test DM did not come back.
        self._next_probe: dict[str, float] = {}  # So that a relay that keeps hanging up is not filled with them.

    def jobs(self) -> list[Job]:
        souls: list[Job] = [self._read_souls] if self.souls else []
        return [*self._reading("Prime's", [self.key], self.pool), *souls, self._check_login]

    async def _read_souls(self, relay: Relay) -> None:
        """Read on Prime's connection until the relay asks who is there, and from then on with one for each soul.

        Such a relay may hand over only the DMs of a connection's one key, and leaves out the others in silence.
        """
        if not relay.challenged.is_set():
            self.pool.forget_others(relay.url)
            self.pool.note(relay.url, "too many souls", None)
            shared = self._reading("the souls'", list(self.souls.values()), self.pool)
            await first(relay.challenged.wait(), *(job(relay) for job in shared))
        for name in _NAMES.values():
            self.pool.note(relay.url, f"the souls' {name}", None)
        souls = list(self.souls.items())
        if left_out := souls[MAX_CONNECTIONS:]:
            text = f"needs a connection for each soul, and {len(left_out)} souls get none, from {left_out[0][0]} on"
            cure = "Write `ask SOUL …` to the Zoo's npub, or use a relay without AUTH."
            self.pool.note(relay.url, "too many souls", Problem(text, cure))
        async with asyncio.TaskGroup() as tasks:
            for soul, key in souls[:MAX_CONNECTIONS]:
                tasks.create_task(self.pool.run_as(relay.url, soul, key, partial(self._reading, f"{soul}'s", [key])))

    async def _check_login(self, relay: Relay) -> None:
        """Try a DM's round trip if the relay did not accept AUTH. nostr-rs-relay then hides DMs without a word.

        A pass holds for one connection, since a relay may restart with other settings.
        """
        if relay.url not in self._failing:
            await relay.challenged.wait()
            await relay.log_in()
            if not relay.login_doubt:
                return
            await asyncio.sleep(self._next_probe.get(relay.url, 0) - time.monotonic())
        while True:
            problem = await try_round_trip(relay, self.preference)
            self.pool.note(relay.url, "round trip", problem)
            if problem is None:
                self._failing.discard(relay.url)
                self._next_probe[relay.url] = time.monotonic() + PROBE_SECONDS
                return
            self._failing.add(relay.url)
            await asyncio.sleep(PROBE_SECONDS)

    def _reading(self, whose: str, keys: Sequence[Key], pool: Pool) -> list[Job]:
        """Make a job for each kind of DM, since a relay may refuse one kind and serve the other."""
        by_public = {key.public: key for key in keys}

        def wanted(kind: int) -> Filter:
            return {"kinds": [kind], "#p": list(by_public), "since": int(self.clock.now()) - BACKLOG_SECONDS}

        def take(event: Event) -> None:
            receiver = tag(event, "p") or ""
            if receiver in by_public and (event["kind"] == dm.GIFT_WRAP or event["pubkey"] in self.correspondents):
                message = dm.unseal(by_public[receiver], event)
                if message.sender in self.correspondents:
                    self.messages.publish(message)

        unused = {"nip17": dm.OLD_DM, "nip04": dm.GIFT_WRAP}.get(self.preference)
        return [
            pool.following(f"{whose} {name}", partial(wanted, kind), take, alerts=kind != unused)
            for kind, name in _NAMES.items()
        ]


async def try_round_trip(relay: Relay, preference: str) -> Problem | None:
    """Send a DM to the connection's own key and read it back. Gives what stopped it, if anything did."""
    kind = dm.OLD_DM if preference == "nip04" else dm.CHAT
    probe = dm.seal(relay.key, relay.key.public, kind, "A test.", time.time(), lifetime=PROBE_SECONDS)
    date = probe["created_at"]
    wanted: Filter = {"kinds": [probe["kind"]], "#p": [relay.key.public], "since": date - 1, "until": date + 1}
    try:
        await relay.fetch(wanted)  # A relay that will not be read is left with no test DM.
        accepted, reason = await relay.publish(probe)
        if not accepted:
            return refusal(relay, "refuses DMs", reason)
        for pause in (0, wire.PAUSES[0]):  # A relay may say OK before it has stored the event.
            await asyncio.sleep(pause)
            if probe in await relay.fetch(wanted):
                return None
    except Closed as error:
        return refusal(relay, "will not hand over DMs", str(error))
    cure = cures.cure_for_login(relay) if relay.login_doubt else "Have it store and serve DMs, or use another relay."
    return Problem("takes a DM and does not hand it over", cure)
