"""Keeps a set of relays connected, and the same work going on each."""

import asyncio
import itertools
import random
import time
from collections.abc import Callable, Coroutine, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bridges.host.status import RelayStatus
from bridges.nostr import relay as wire
from bridges.nostr.relay import Closed, Dropped, Filter, OnEvent, Relay
from identities.keys import Key
from identities.nostr.events import Event
from zoolib.backoff import nth
from zoolib.errors import ZooError

RECONNECT_SECONDS = (0.2, 0.5, 1, 2, 2, 5, 5, 10, 20, 60)
STEADY_SECONDS = 60  # A connection that lasts this long earns a quick reconnection.
REMEMBERED = 20_000

Job = Callable[[Relay], Coroutine[Any, Any, None]]


@dataclass
class _Seat:
    relay: Relay | None = None
    down_since: float = field(default_factory=time.monotonic)
    problems: dict[str, str] = field(default_factory=dict)
    offers: dict[Hashable, Sequence[Event]] = field(default_factory=dict)
    offered: asyncio.Event = field(default_factory=asyncio.Event)


class Pool:
    """`key` is what it shows to a relay that demands authentication."""

    def __init__(self, urls: Sequence[str], proxy: str, key: Key, on_change: Callable[[], object]) -> None:
        self._seats = {url: _Seat() for url in urls}
        self._proxy, self._key, self._on_change = proxy, key, on_change
        self._seen: dict[str, None] = {}

    @property
    def connected(self) -> list[Relay]:
        return [seat.relay for seat in self._seats.values() if seat.relay]

    def report(self) -> list[RelayStatus]:
        return [{"url": url, "connected": bool(s.relay), "problem": _problem(s)} for url, s in self._seats.items()]

    def down_for(self, seconds: float) -> dict[str, str]:
        """The relays that have been out of reach this long, and why."""
        before = time.monotonic() - seconds
        return {url: _problem(s) for url, s in self._seats.items() if not s.relay and s.down_since < before}

    async def run(self, jobs: Sequence[Job]) -> None:
        """Each job starts afresh on each new connection."""
        async with asyncio.TaskGroup() as tasks:
            for url in self._seats:
                tasks.create_task(self._keep_connected(url, [self._send_offers, *jobs]))

    def offer(self, slot: Hashable, events: Sequence[Event]) -> None:
        """Send to every relay, for a caller that has its own retries. What still waits in `slot` is replaced."""
        for seat in self._seats.values():
            seat.offers[slot] = events
            seat.offered.set()

    async def fetch(self, filter: Filter, *, everywhere: bool) -> list[Event]:
        """Newest first. With `everywhere` it fails unless each relay has answered."""

        async def ask(url: str, relay: Relay | None) -> list[Event]:
            if relay is None:
                raise ZooError(f"{url} is not connected; see `zoo nostr status`")
            try:
                return await relay.fetch(filter, [self._key])
            except ZooError as error:
                raise ZooError(f"{url} cannot be read: {error}") from None

        answers = await asyncio.gather(*(ask(url, s.relay) for url, s in self._seats.items()), return_exceptions=True)
        failures = [answer for answer in answers if isinstance(answer, BaseException)]
        if len(failures) == len(answers) or (failures and everywhere):
            raise failures[0] if failures else ZooError("no relay is in use")
        found = (event for answer in answers if isinstance(answer, list) for event in answer)
        return sorted(found, key=lambda event: -event["created_at"])

    def following(self, what: str, filter: Callable[[], Filter], on_event: OnEvent, keys: Sequence[Key] = ()) -> Job:
        """A job that hands over matching events, dropping recent repeats. Lasting memory is for the caller to keep."""

        def once(event: Event) -> None:
            if event["id"] not in self._seen:
                self._seen[event["id"]] = None
                if len(self._seen) > REMEMBERED:
                    del self._seen[next(iter(self._seen))]
                on_event(event)

        async def job(relay: Relay) -> None:
            for tries in itertools.count():
                self._note(relay.url, what, "")
                try:
                    await relay.follow(filter(), once, keys or [self._key])
                except Closed as error:
                    self._note(relay.url, what, f"it will not hand over {what}: {error}")
                await asyncio.sleep(nth(wire.PAUSES, tries))

        return job

    async def _keep_connected(self, url: str, jobs: Sequence[Job]) -> None:
        seat, failures = self._seats[url], 0
        while True:
            began = time.monotonic()
            # A task of its own, because a task group that fails while it is being cancelled forgets the cancelling.
            attempt = asyncio.create_task(self._stay(url, jobs))
            try:
                await asyncio.wait([attempt])
            finally:
                attempt.cancel()
            if seat.relay:
                seat.relay, seat.down_since = None, time.monotonic()
            self._note(url, "connection", attempt.result())
            failures = 0 if time.monotonic() - began > STEADY_SECONDS else failures + 1
            await asyncio.sleep(nth(RECONNECT_SECONDS, failures) * random.uniform(0.5, 1))

    async def _stay(self, url: str, jobs: Sequence[Job]) -> str:
        """One connection, from its start. Returns why it ended."""
        try:
            async with wire.connect(url, self._proxy) as relay, asyncio.TaskGroup() as tasks:
                self._seats[url].relay, self._seats[url].problems = relay, {}
                self._on_change()
                for job in jobs:
                    tasks.create_task(job(relay))
        except Dropped as error:
            return str(error)
        return "its work is done"

    async def _send_offers(self, relay: Relay) -> None:
        seat = self._seats[relay.url]
        while True:
            while seat.offers:
                for event in seat.offers.pop(next(iter(seat.offers))):
                    verdict = await relay.publish(event, [self._key])
                    refusal = "" if verdict.accepted else f"it refuses kind {event['kind']}: {verdict.reason}"
                    self._note(relay.url, "offer", refusal)
            seat.offered.clear()
            await seat.offered.wait()

    def _note(self, url: str, what: str, problem: str) -> None:
        if self._seats[url].problems.get(what, "") != problem:
            self._seats[url].problems[what] = problem
            self._on_change()


def _problem(seat: _Seat) -> str:
    if seat.relay is None:
        return seat.problems.get("connection", "connecting")
    return "; ".join(filter(None, [seat.relay.throttled, *seat.problems.values()]))
