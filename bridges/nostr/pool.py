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
class _RelayState:
    relay: Relay | None = None
    down_since: float = field(default_factory=time.monotonic)
    problems: dict[str, str] = field(default_factory=dict)
    offers: dict[Hashable, Sequence[Event]] = field(default_factory=dict)
    offered: asyncio.Event = field(default_factory=asyncio.Event)


class Pool:
    """Connects to each relay, and shows `key` to one that demands authentication."""

    def __init__(self, urls: Sequence[str], proxy: str, key: Key, on_change: Callable[[], object]) -> None:
        self._states = {url: _RelayState() for url in urls}
        self._proxy, self._key, self._on_change = proxy, key, on_change
        self._seen: dict[str, None] = {}

    @property
    def connected(self) -> list[Relay]:
        return [state.relay for state in self._states.values() if state.relay]

    def report(self) -> list[RelayStatus]:
        return [
            {"url": url, "connected": bool(state.relay), "problem": _problem(state)}
            for url, state in self._states.items()
        ]

    def down_for(self, seconds: float) -> dict[str, str]:
        """Give the relays that have been out of reach this long, each with the reason."""
        before = time.monotonic() - seconds
        return {
            url: _problem(state) for url, state in self._states.items() if not state.relay and state.down_since < before
        }

    async def run(self, jobs: Sequence[Job]) -> None:
        """Keep every relay connected, and start each job afresh on each new connection."""
        async with asyncio.TaskGroup() as tasks:
            for url in self._states:
                tasks.create_task(self._keep_connected(url, [self._send_offers, *jobs]))

    def offer(self, slot: Hashable, events: Sequence[Event]) -> None:
        """Send to every relay, for a caller that has its own retries. What still waits in `slot` is replaced."""
        for state in self._states.values():
            state.offers[slot] = events
            state.offered.set()

    async def fetch(self, filter: Filter, *, everywhere: bool) -> list[Event]:
        """Fetch stored events, newest first. With `everywhere` it fails unless each relay has answered."""

        async def ask(url: str, relay: Relay | None) -> list[Event]:
            if relay is None:
                raise ZooError(f"{url} is not connected; see `zoo nostr status`")
            try:
                return await relay.fetch(filter, [self._key])
            except ZooError as error:
                raise ZooError(f"{url} cannot be read: {error}") from None

        answers = await asyncio.gather(
            *(ask(url, state.relay) for url, state in self._states.items()), return_exceptions=True
        )
        failures = [answer for answer in answers if isinstance(answer, BaseException)]
        if len(failures) == len(answers) or (failures and everywhere):
            raise failures[0] if failures else ZooError("no relay is in use")
        found = (event for answer in answers if isinstance(answer, list) for event in answer)
        return sorted(found, key=lambda event: -event["created_at"])

    def following(self, what: str, filter: Callable[[], Filter], on_event: OnEvent, keys: Sequence[Key] = ()) -> Job:
        """Make a job that hands over matching events. It drops recent repeats; the caller must know older ones."""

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
        state, failures = self._states[url], 0
        while True:
            began = time.monotonic()
            # A task of its own, because a task group that fails while it is being cancelled forgets the cancelling.
            attempt = asyncio.create_task(self._run_connection(url, jobs))
            try:
                await asyncio.wait([attempt])
            finally:
                attempt.cancel()
            if state.relay:
                state.relay, state.down_since = None, time.monotonic()
            self._note(url, "connection", attempt.result())
            failures = 0 if time.monotonic() - began > STEADY_SECONDS else failures + 1
            await asyncio.sleep(nth(RECONNECT_SECONDS, failures) * random.uniform(0.5, 1))

    async def _run_connection(self, url: str, jobs: Sequence[Job]) -> str:
        """Run the jobs on one connection until it ends, and say why it did."""
        try:
            async with wire.connect(url, self._proxy) as relay, asyncio.TaskGroup() as tasks:
                self._states[url].relay, self._states[url].problems = relay, {}
                self._on_change()
                for job in jobs:
                    tasks.create_task(job(relay))
        except Dropped as error:
            return str(error)
        return "its work is done"

    async def _send_offers(self, relay: Relay) -> None:
        state = self._states[relay.url]
        while True:
            while state.offers:
                for event in state.offers.pop(next(iter(state.offers))):
                    verdict = await relay.publish(event, [self._key])
                    refusal = "" if verdict.accepted else f"it refuses kind {event['kind']}: {verdict.reason}"
                    self._note(relay.url, "offer", refusal)
            state.offered.clear()
            await state.offered.wait()

    def _note(self, url: str, what: str, problem: str) -> None:
        if self._states[url].problems.get(what, "") != problem:
            self._states[url].problems[what] = problem
            self._on_change()


def _problem(state: _RelayState) -> str:
    if state.relay is None:
        return state.problems.get("connection", "connecting")
    return "; ".join(filter(None, [state.relay.throttled, *state.problems.values()]))
