"""Keeps a set of relays connected, and the same work going on each."""

import asyncio
import itertools
import math
import random
import time
from collections.abc import Callable, Coroutine, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bridges.host.alerts import Alerts
from bridges.host.status import RelayStatus
from bridges.nostr import cures
from bridges.nostr import relay as wire
from bridges.nostr.dial import Dialer
from bridges.nostr.relay import RATE_LIMITED, Closed, Dropped, Filter, OnEvent, Relay, prefix_of
from bus.labels import outside
from identities.keys import Key
from identities.nostr.events import Event
from zoolib.aio import Bell
from zoolib.backoff import nth
from zoolib.errors import ZooError
from zoolib.text import one_line

RECONNECT_SECONDS = (0.2, 0.5, 1, 2, 2, 5, 5, 10, 20, 60)
STEADY_SECONDS = 60  # A connection that lasts this long earns a quick reconnection.
REMEMBERED = 20_000
DOWN_SECONDS = 300  # How long a fault that may pass by itself goes without an alert.
_CONNECTION = ""  # The topic of a problem with the connection. It sorts first.

Job = Callable[[Relay], Coroutine[Any, Any, None]]


@dataclass
class Problem:
    text: str
    cure: str
    patience: float = 0  # The seconds for which it goes without an alert.
    since: float = field(default_factory=time.monotonic)


@dataclass
class _RelayState:
    relay: Relay | None = None
    problems: dict[str, Problem] = field(default_factory=dict)  # By topic.
    others: dict[str, "Pool"] = field(default_factory=dict)  # The connections of other keys, by their owners' names.
    offers: dict[Hashable, Sequence[Event]] = field(default_factory=dict)
    offered: asyncio.Event = field(default_factory=asyncio.Event)


class Pool:
    """Connects to each relay, and shows `key` to one that asks for authentication."""

    def __init__(self, urls: Sequence[str], dialer: Dialer, key: Key, on_change: Callable[[], object]) -> None:
        self._states = {url: _RelayState() for url in urls}
        self.dialer, self._key, self._on_change = dialer, key, on_change
        self._seen: dict[str, None] = {}
        self.changed = Bell()

    @property
    def connected(self) -> list[Relay]:
        return [state.relay for state in self._states.values() if state.relay]

    def report(self) -> list[RelayStatus]:
        report: list[RelayStatus] = []
        for url, state in self._states.items():
            problems = self._problems(url, with_connection=not state.relay)
            idle = "" if state.relay else "connecting"
            text = f"{problems[0].text}. {problems[0].cure}" if problems else idle
            report.append({"url": url, "connected": bool(state.relay), "problem": text})
        return report

    def alarms(self) -> dict[str, str]:
        """Give each relay's first problem that has outlasted its patience, with the cure."""
        now = time.monotonic()
        return {
            url: f"The relay {url} {problem.text}. {problem.cure}"
            for url in self._states
            for problem in reversed(self._problems(url))
            if problem.since + problem.patience <= now
        }

    def note(self, url: str, topic: str, problem: Problem | None) -> None:
        """Record a problem, or its end. It outlives the connection, so that an alert is not raised anew with each."""
        problems = self._states[url].problems
        old = problems.pop(topic, None)
        if problem:
            problems[topic] = replace(problem, since=old.since) if old else problem
        if problems.get(topic) != old:
            self._change()

    async def run(self, jobs: Sequence[Job]) -> None:
        """Keep every relay connected, and start each job afresh on each new connection."""
        async with asyncio.TaskGroup() as tasks:
            for url in self._states:
                tasks.create_task(self._keep_connected(url, [self._send_offers, *jobs]))

    async def run_as(self, url: str, name: str, key: Key, jobs: Callable[["Pool"], Sequence[Job]]) -> None:
        """Keep one more connection to a relay, for another key. Its problems count as the relay's."""
        other = self._states[url].others.setdefault(name, Pool([url], self.dialer, key, self._change))
        await other.run(jobs(other))

    def forget_others(self, url: str) -> None:
        self._states[url].others.clear()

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
                return await relay.fetch(filter)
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

    def following(self, what: str, filter: Callable[[], Filter], on_event: OnEvent, *, alerts: bool = True) -> Job:
        """Make a job that hands over matching events. It drops recent repeats; the caller must know older ones."""

        def once(event: Event) -> None:
            if event["id"] not in self._seen:
                self._seen[event["id"]] = None
                if len(self._seen) > REMEMBERED:
                    del self._seen[next(iter(self._seen))]
                on_event(event)

        async def job(relay: Relay) -> None:
            for tries in itertools.count():
                try:
                    await relay.follow(filter(), once, lambda: self.note(relay.url, what, None))
                except Closed as error:
                    problem = refusal(relay, f"will not hand over {what}", str(error))
                    self.note(relay.url, what, problem if alerts else replace(problem, patience=math.inf))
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
                state.relay = None
            cure = cures.cure_for_dialing(url, self.dialer, attempt.result())
            self.note(url, _CONNECTION, Problem(f"cannot be reached: {attempt.result()}", cure, DOWN_SECONDS))
            self._change()
            failures = 0 if time.monotonic() - began > STEADY_SECONDS else failures + 1
            await asyncio.sleep(nth(RECONNECT_SECONDS, failures) * random.uniform(0.5, 1))

    async def _run_connection(self, url: str, jobs: Sequence[Job]) -> str:
        """Run the jobs on one connection until it ends, and say why it did."""
        try:
            async with self.dialer.connect(url, self._key) as relay, asyncio.TaskGroup() as tasks:
                self._states[url].relay = relay
                self._change()
                for job in jobs:
                    tasks.create_task(job(relay))
                await asyncio.sleep(STEADY_SECONDS)  # A relay that lets us in and then stays silent is still down.
                self.note(url, _CONNECTION, None)
        except Dropped as error:
            return str(error)
        return "its work is done"

    async def _send_offers(self, relay: Relay) -> None:
        state = self._states[relay.url]
        while True:
            while state.offers:
                for event in state.offers.pop(next(iter(state.offers))):
                    await self._send_offer(relay, event)
            state.offered.clear()
            await state.offered.wait()

    async def _send_offer(self, relay: Relay, event: Event) -> None:
        for tries in itertools.count():
            accepted, reason = await relay.publish(event)
            problem = replace(refusal(relay, f"refuses kind {event['kind']}", reason), patience=math.inf)
            self.note(relay.url, "offer", None if accepted else problem)  # Whoever offered it raises the alert.
            if accepted or prefix_of(reason) != RATE_LIMITED:
                return
            await asyncio.sleep(nth(wire.PAUSES, tries))

    def _change(self) -> None:
        self.changed.ring()
        self._on_change()

    def _problems(self, url: str, *, with_connection: bool = True) -> list[Problem]:
        state = self._states[url]
        problems = [state.problems[topic] for topic in sorted(state.problems) if topic or with_connection]
        for name, other in state.others.items():
            theirs = other._problems(url, with_connection=with_connection or not other.connected)
            problems += [replace(problem, text=f"{problem.text} (on the connection of {name})") for problem in theirs]
        return problems


def refusal(relay: Relay, what: str, reason: str) -> Problem:
    patience = DOWN_SECONDS if prefix_of(reason) == RATE_LIMITED else 0
    return Problem(f"{what}: {one_line(reason, 150)}", cures.cure_for(relay, reason), patience)


async def keep_pool(alerts: Alerts, pool: Pool, jobs: Sequence[Job], prefix: str) -> None:
    """Run a pool, with an alert for each relay that has a lasting problem."""
    raised: dict[str, str] = {}
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(pool.run(jobs))
            alerts.replace(prefix, {})  # Those from before a crash.
            while True:
                await pool.changed.wait(10)
                if (alarms := pool.alarms()) != raised:
                    raised = alarms
                    for url, text in raised.items():
                        alerts.hold(prefix + url, text, labels=outside(url))
                    alerts.replace(prefix, raised)
    finally:
        alerts.replace(prefix, {})
