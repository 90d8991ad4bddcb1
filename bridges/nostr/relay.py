"""Speaks to one Nostr relay (NIP-01, NIP-42). No event leaves this module unverified."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Required, TypedDict

from identities.keys import Key
from identities.nostr.events import Event, sign_event, verify_event
from zoolib.backoff import nth
from zoolib.errors import ZooError, first_of
from zoolib.text import one_line, parse_json, to_json

AUTH = 22242
MAX_FRAME = 512 * 1024
MAX_PAGES = 200
ANSWER_SECONDS = 30.0
LOGIN_SECONDS = 3.0  # How long an OK for AUTH is awaited. nostr-rs-relay 0.9 sends none.
RATE_LIMITED = "rate-limited"
PAUSES = (1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0)

Filter = TypedDict(
    "Filter",
    {
        "kinds": Required[list[int]],
        "authors": list[str],
        "#p": list[str],
        "#d": list[str],
        "since": int,
        "until": int,
        "limit": int,
    },
    total=False,
)
OnEvent = Callable[[Event], object]


class Dropped(ZooError):
    """The connection is gone, or is as good as gone."""


class Closed(ZooError):
    """The relay refused or ended a subscription."""


class RelayVerdict(NamedTuple):
    accepted: bool
    reason: str


class Socket(Protocol):
    async def send(self, message: str) -> None: ...

    async def recv(self) -> str | bytes: ...


@dataclass
class _Subscription:
    filter: Filter
    on_event: OnEvent
    oldest: int | None = None  # The date of the oldest stored event.
    stored: asyncio.Future[None] = field(default_factory=asyncio.Future)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    reason: str = ""

    def end_of_stored(self) -> None:
        if not self.stored.done():
            self.stored.set_result(None)


def prefix_of(reason: str) -> str:
    """Give the machine-readable start of a relay's reason. strfry puts `ERROR: ` in front of it."""
    return reason.removeprefix("ERROR: ").partition(":")[0]


def explain(error: BaseException) -> str:
    error = first_of(error)
    return one_line(str(error)) or type(error).__name__


class Relay:
    """One connection, which only ever authenticates as `key`.

    NIP-42 allows several keys, but strfry and nostr-rs-relay keep the first, and khatru keeps the last.
    """

    def __init__(self, url: str, socket: Socket, key: Key) -> None:
        self.url, self.key = url, key
        self.gone = asyncio.Future[None]()
        self.challenged = asyncio.Event()
        self.login_doubt = ""  # What the relay did about our last AUTH, unless it accepted it.
        self._socket = socket
        self._numbers = itertools.count()
        self._verdicts: dict[str, asyncio.Future[RelayVerdict]] = {}
        self._subscriptions: dict[str, _Subscription] = {}
        self._challenge = self._answered = self._login_id = self._notice = ""
        self._publishing, self._proving = asyncio.Lock(), asyncio.Lock()

    async def read(self) -> None:
        while True:
            untrusted_frame = await self._socket.recv()
            with suppress(ZooError):  # A bad frame or a forged event costs the relay that one frame.
                self._take(parse_json(untrusted_frame))
            await asyncio.sleep(0)  # A socket that is never empty never yields by itself.

    async def publish(self, event: Event) -> RelayVerdict:
        """Send an event, and give the relay's verdict. The caller, who knows what is urgent, waits out a limit."""
        async with self._publishing:
            for tries in range(3):
                verdict = await self._offer(event)
                prefix = "" if verdict.accepted else prefix_of(verdict.reason)
                if prefix in ("auth-required", "restricted") and tries == 0:
                    await self.log_in(is_demanded=True)
                elif prefix == "error" and tries < 2:
                    await asyncio.sleep(nth(PAUSES, tries))
                else:
                    break
            return RelayVerdict(verdict.accepted or prefix == "duplicate", verdict.reason)

    async def fetch(self, filter: Filter) -> list[Event]:
        found: deque[Event] = deque(maxlen=filter.get("limit", 100))
        async with self._subscribed(filter, found.append):
            return list(found)

    async def follow(self, filter: Filter, on_event: OnEvent, on_live: Callable[[], object] = lambda: None) -> None:
        """Hand over all that is stored and all that comes, perhaps twice, until the relay ends it with `Closed`."""
        while True:
            async with self._subscribed(filter, on_event) as live:
                await self._page_back(live)
                on_live()
                await live.ended.wait()
            if live.reason:
                raise Closed(live.reason)
            await asyncio.sleep(PAUSES[0])

    async def log_in(self, *, is_demanded: bool = False) -> None:
        """Answer the challenge, if there is a new one. On demand, an answer that was not accepted is given again."""
        if is_demanded:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):  # The challenge may follow the demand.
                    await self.challenged.wait()
        async with self._proving:
            if self._challenge == self._answered and not (is_demanded and self.login_doubt):
                return
            tags = [["relay", self.url], ["challenge", challenge := self._challenge]]
            event = sign_event(self.key, AUTH, "", tags, int(time.time()))
            self._login_id, self.login_doubt = event["id"], "it gives no answer"
            with self._awaiting(event) as verdict:
                await self._ask(["AUTH", event], verdict, LOGIN_SECONDS)
            self._answered = challenge

    async def _page_back(self, live: _Subscription) -> None:
        """Fetch the older matches page by page. A relay sends only its newest, and does not say if there are more."""
        oldest, until = live.oldest, 2**53
        for _ in range(MAX_PAGES):
            if not oldest:
                return
            until = min(oldest, until - 1)
            async with self._subscribed({**live.filter, "until": until}, live.on_event) as page:
                oldest = page.oldest

    @asynccontextmanager
    async def _subscribed(self, filter: Filter, on_event: OnEvent) -> AsyncIterator[_Subscription]:
        """Hold a subscription for the body, which starts once the stored events are in."""
        name = f"zoo{next(self._numbers)}"
        try:
            for is_demanded in (False, True):
                await self.log_in(is_demanded=is_demanded)  # Some relays hide DMs in silence from those who have not.
                subscription = self._subscriptions[name] = _Subscription(filter, on_event)
                await self._require(["REQ", name, filter], subscription.stored)
                if prefix_of(subscription.reason) not in ("auth-required", "restricted"):
                    break
            if subscription.reason:
                raise Closed(subscription.reason)
            yield subscription
        finally:
            if (left := self._subscriptions.pop(name, None)) and not left.reason:
                with suppress(Dropped):  # Relays limit the subscriptions of a connection.
                    await self._send(["CLOSE", name])

    async def _offer(self, event: Event) -> RelayVerdict:
        with self._awaiting(event) as verdict:
            await self._require(["EVENT", event], verdict)
            return verdict.result()

    @contextmanager
    def _awaiting(self, event: Event) -> Iterator[asyncio.Future[RelayVerdict]]:
        self._verdicts[event["id"]] = asyncio.Future()
        try:
            yield self._verdicts[event["id"]]
        finally:
            del self._verdicts[event["id"]]

    async def _require(self, message: list[object], answer: asyncio.Future[Any]) -> None:
        await self._ask(message, answer, ANSWER_SECONDS)
        if not answer.done():
            why = "the connection ended" if self.gone.done() else f"it gave no answer in {ANSWER_SECONDS:g} s"
            raise Dropped(f"{why}, after the notice {self._notice!r}" if self._notice else why)

    async def _ask(self, message: list[object], answer: asyncio.Future[Any], seconds: float) -> None:
        await self._send(message)
        await asyncio.wait([answer, self.gone], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)

    async def _send(self, message: list[object]) -> None:
        from websockets.exceptions import ConnectionClosed

        try:
            await self._socket.send(to_json(message))
        except ConnectionClosed as error:
            raise Dropped(explain(error)) from None

    def _take(self, untrusted: object) -> None:
        match untrusted:
            case ["EVENT", str(name), event] if name in self._subscriptions:
                _deliver(self._subscriptions[name], verify_event(event))
            case ["OK", str(id), bool(accepted), *reason]:
                self._take_verdict(id, RelayVerdict(accepted, one_line(str(reason[0])) if reason else ""))
            case ["NOTICE", str(notice)]:  # Older relays refuse in no other way.
                self._notice = one_line(notice)
            case ["EOSE", str(name), *_] if name in self._subscriptions:
                self._subscriptions[name].end_of_stored()
            case ["CLOSED", str(name), *reason] if name in self._subscriptions:
                subscription = self._subscriptions[name]
                subscription.reason = one_line(str(reason[0]) if reason else "") or "no reason was given"
                subscription.end_of_stored()
                subscription.ended.set()
            case ["AUTH", str(challenge)] if 0 < len(challenge) <= 1024 and challenge != self._challenge:
                self._challenge = challenge
                self.challenged.set()
                for subscription in self._subscriptions.values():
                    subscription.ended.set()  # `follow` answers the challenge, and asks again.

    def _take_verdict(self, id: str, verdict: RelayVerdict) -> None:
        if id == self._login_id:  # However late it comes.
            self.login_doubt = "" if verdict.accepted else f"it says {one_line(verdict.reason, 120)!r}"
        if id in self._verdicts and not self._verdicts[id].done():
            self._verdicts[id].set_result(verdict)


def _deliver(subscription: _Subscription, event: Event) -> None:
    wanted = subscription.filter
    is_addressed = "#p" not in wanted or any(row[:2] == ["p", key] for row in event["tags"] for key in wanted["#p"])
    is_by_author = event["pubkey"] in wanted.get("authors", [event["pubkey"]])
    if is_addressed and is_by_author and event["kind"] in wanted["kinds"]:
        if not subscription.stored.done():
            subscription.oldest = min(event["created_at"], subscription.oldest or event["created_at"])
        subscription.on_event(event)
