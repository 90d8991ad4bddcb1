"""Speaks to one Nostr relay (NIP-01, NIP-42). No event leaves this module unverified."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Required, TypedDict

from identities.keys import Key
from identities.nostr.events import Event, sign_event, verify_event
from zoolib.backoff import nth
from zoolib.errors import ZooError
from zoolib.text import one_line, parse_json, to_json

AUTH = 22242
MAX_FRAME = 512 * 1024
MAX_PAGES = 200
PING_SECONDS = 20.0
ANSWER_SECONDS = 30.0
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


@asynccontextmanager
async def connect(url: str, proxy: str = "") -> AsyncIterator["Relay"]:
    """Connect to a relay. If the connection ends before the body does, this raises `Dropped`."""
    from websockets.asyncio import client
    from websockets.exceptions import WebSocketException

    class Direct(client.connect):
        def process_redirect(self, exc: Exception) -> Exception:
            return exc  # Only the settings say what the Zoo dials.

    # The proxy resolves every name, so that no look-up leaks around Tor.
    through = proxy.replace("socks5://", "socks5h://") or None
    try:
        async with (
            Direct(
                url,
                proxy=through,
                max_size=MAX_FRAME,
                user_agent_header=None,
                open_timeout=30,
                ping_interval=PING_SECONDS,
                ping_timeout=PING_SECONDS,
                close_timeout=1,
            ) as socket,
            asyncio.TaskGroup() as tasks,
        ):
            relay = Relay(url, socket)
            reading = tasks.create_task(relay.read())
            reading.add_done_callback(lambda _: relay.gone.set_result(None))
            yield relay
            reading.cancel()
    except (OSError, WebSocketException, Dropped, ExceptionGroup) as error:
        # Not `except*`: before Python 3.11.4, as on Debian 12, what is raised there comes out in a group.
        if isinstance(error, ExceptionGroup) and error.split((OSError, WebSocketException, Dropped))[1]:
            raise
        raise Dropped(_explain(error)) from None


def _explain(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _explain(error.exceptions[0])
    return one_line(str(error)) or type(error).__name__


class Relay:
    def __init__(self, url: str, socket: Socket) -> None:
        self.url = url
        self.throttled = ""  # The relay's words, while it has us wait.
        self.gone = asyncio.Future[None]()
        self._socket = socket
        self._numbers = itertools.count()
        self._verdicts: dict[str, asyncio.Future[RelayVerdict]] = {}
        self._subscriptions: dict[str, _Subscription] = {}
        self._challenge = ""
        self._proved: set[str] = set()
        self._challenged = asyncio.Event()
        self._publishing, self._proving = asyncio.Lock(), asyncio.Lock()

    async def read(self) -> None:
        while True:
            untrusted_frame = await self._socket.recv()
            with suppress(ZooError):  # A bad frame or a forged event costs the relay that one frame.
                self._take(parse_json(untrusted_frame))
            await asyncio.sleep(0)  # A socket that is never empty never yields by itself.

    async def publish(self, event: Event, keys: Sequence[Key]) -> RelayVerdict:
        """Send an event, and give the relay's final verdict.

        Rate limits are waited out, and `keys` are tried in turn if the relay demands one.
        """
        untried = iter(keys)
        async with self._publishing:
            for tries in itertools.count():
                verdict = await self._offer("EVENT", event)
                prefix = "" if verdict.accepted else verdict.reason.partition(":")[0]
                if prefix in ("auth-required", "restricted") and (key := next(untried, None)):
                    await self._authenticate([key])
                    continue
                if not (prefix == "rate-limited" or (prefix == "error" and tries < 2)):
                    break
                self.throttled = verdict.reason
                await asyncio.sleep(nth(PAUSES, tries))
            self.throttled = ""
            return RelayVerdict(verdict.accepted or prefix == "duplicate", verdict.reason)

    async def fetch(self, filter: Filter, keys: Sequence[Key]) -> list[Event]:
        found: deque[Event] = deque(maxlen=filter.get("limit", 100))
        async with self._subscribed(filter, found.append, keys):
            return list(found)

    async def follow(self, filter: Filter, on_event: OnEvent, keys: Sequence[Key]) -> None:
        """Hand over all that is stored and all that comes, perhaps twice, until the relay ends it with `Closed`."""
        while True:
            async with self._subscribed(filter, on_event, keys) as live:
                await self._page_back(live, keys)
                await live.ended.wait()
            if live.reason:
                raise Closed(live.reason)
            await asyncio.sleep(PAUSES[0])

    async def _page_back(self, live: _Subscription, keys: Sequence[Key]) -> None:
        """Fetch the older matches page by page. A relay sends only its newest, and does not say if there are more."""
        oldest, until = live.oldest, 2**53
        for _ in range(MAX_PAGES):
            if not oldest:
                return
            until = min(oldest, until - 1)
            async with self._subscribed({**live.filter, "until": until}, live.on_event, keys) as page:
                oldest = page.oldest

    @asynccontextmanager
    async def _subscribed(self, filter: Filter, on_event: OnEvent, keys: Sequence[Key]) -> AsyncIterator[_Subscription]:
        """Hold a subscription for the body, which starts once the stored events are in."""
        name = f"zoo{next(self._numbers)}"
        try:
            for demanded in (False, True):
                if demanded or self._challenge:  # Some relays hide DMs in silence from those who have not answered.
                    await self._authenticate(keys)
                subscription = self._subscriptions[name] = _Subscription(filter, on_event)
                await self._ask(["REQ", name, filter], subscription.stored)
                if not subscription.reason.startswith("auth-required"):
                    break
            if subscription.reason:
                raise Closed(subscription.reason)
            yield subscription
            await self._send(["CLOSE", name])
        finally:
            self._subscriptions.pop(name, None)

    async def _authenticate(self, keys: Sequence[Key]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(1):  # The challenge may follow the demand.
                await self._challenged.wait()
        async with self._proving:
            for key in keys:
                if self._challenge and key.public not in self._proved:
                    tags = [["relay", self.url], ["challenge", self._challenge]]
                    if (await self._offer("AUTH", sign_event(key, AUTH, "", tags, int(time.time())))).accepted:
                        self._proved.add(key.public)

    async def _offer(self, verb: str, event: Event) -> RelayVerdict:
        verdict = self._verdicts[event["id"]] = asyncio.Future[RelayVerdict]()
        try:
            await self._ask([verb, event], verdict)
            return verdict.result()
        finally:
            del self._verdicts[event["id"]]

    async def _ask(self, message: list[object], answer: asyncio.Future[Any]) -> None:
        await self._send(message)
        await asyncio.wait([answer, self.gone], timeout=ANSWER_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise Dropped("the connection ended" if self.gone.done() else f"it gave no answer in {ANSWER_SECONDS:g} s")

    async def _send(self, message: list[object]) -> None:
        from websockets.exceptions import ConnectionClosed

        try:
            await self._socket.send(to_json(message))
        except ConnectionClosed as error:
            raise Dropped(_explain(error)) from None

    def _take(self, untrusted: object) -> None:
        match untrusted:
            case ["EVENT", str(name), event] if name in self._subscriptions:
                _deliver(self._subscriptions[name], verify_event(event))
            case ["OK", str(id), bool(accepted), *reason] if id in self._verdicts and not self._verdicts[id].done():
                self._verdicts[id].set_result(RelayVerdict(accepted, one_line(str(reason[0])) if reason else ""))
            case ["EOSE", str(name), *_] if name in self._subscriptions:
                self._subscriptions[name].end_of_stored()
            case ["CLOSED", str(name), *reason] if name in self._subscriptions:
                subscription = self._subscriptions[name]
                subscription.reason = one_line(str(reason[0]) if reason else "") or "no reason was given"
                subscription.end_of_stored()
                subscription.ended.set()
            case ["AUTH", str(challenge)] if 0 < len(challenge) <= 1024 and challenge != self._challenge:
                self._challenge, self._proved = challenge, set()
                self._challenged.set()
                for subscription in self._subscriptions.values():
                    subscription.ended.set()  # `follow` answers the challenge, and asks again.


def _deliver(subscription: _Subscription, event: Event) -> None:
    wanted = subscription.filter
    if event["kind"] in wanted["kinds"] and event["pubkey"] in wanted.get("authors", [event["pubkey"]]):
        if not subscription.stored.done():
            subscription.oldest = min(event["created_at"], subscription.oldest or event["created_at"])
        subscription.on_event(event)
