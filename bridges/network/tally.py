"""Counts one sandbox's requests, and keeps what the proxy has refused it."""

from bridges.network.policies import Policy
from zoolib.clock import Clock
from zoolib.errors import Denied, ZooError

MAX_REQUESTS = 50_000  # In an hour.
MAX_AUDITED_FAILURES = 200  # In an hour, so that a program cannot fill the disk with its own refusals.
MAX_NEWS = 10


class Tally:
    def __init__(self, policy: Policy, clock: Clock) -> None:
        self._policy, self._clock = policy, clock
        self._hour_ends, self._requests, self._failures = 0.0, 0, 0
        self._news: dict[str, None] = {}

    def count_request(self) -> None:
        self._turn_hour()
        self._requests += 1
        if self._requests > MAX_REQUESTS:
            raise Denied(f"one sandbox may make {MAX_REQUESTS:,} requests in an hour")

    def note(self, error: ZooError) -> None:
        self._turn_hour()
        self._failures += 1
        if self._failures <= MAX_AUDITED_FAILURES:
            self._policy.record(error)
        elif self._failures == MAX_AUDITED_FAILURES + 1:
            self._policy.record(Denied("this sandbox's further denials within the hour are not recorded"))
        if len(self._news) < MAX_NEWS:
            self._news[f"network: {error}"] = None

    def news(self) -> list[str]:
        news, self._news = list(self._news), {}
        return news

    def _turn_hour(self) -> None:
        if (now := self._clock.steady()) >= self._hour_ends:
            self._hour_ends, self._requests, self._failures = now + 3600, 0, 0
