"""Makes single tries of a model call: reserves and charges each, and learns from refusals."""

import asyncio
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from bridges.authority.credentials import Lease
from bridges.host.messages import Json
from bridges.model import thinking, window
from bridges.model.apis import DIALECTS
from bridges.model.apis.base import Reply
from bridges.model.ceiling import Counted, Prompt, ceiling, text_chars
from bridges.model.display import Display
from bridges.model.endpoint import Endpoint
from bridges.model.faults import Cause, Fault, numbers_in
from bridges.model.meter import BYTES_PER_TOKEN, MOST_BYTES_PER_TOKEN, Bill, End, bill
from bridges.model.prices import UNPRICED, Prices
from bridges.model.request import Answer, ReplyMessage
from bridges.model.spending import SMALLEST_REPLY, Need, Reservation, Spending
from bridges.model.upstream import Clients, post
from bridges.run import Run
from zoolib.clock import Clock
from zoolib.errors import Unavailable, ZooError
from zoolib.text import to_json

PROBE_AGAIN_SECONDS = 300
FIRST_HOLD_SECONDS = 10.0  # Of a stream, while nothing says whether its model reasons without an opening tag.
HOLD_SECONDS = 0.25  # Once it has answered without doing so.
LONG_SILENCE = 120  # So much silence before a run's deadline is an outage, as is half of the run's time.
LEAST_REPLY_LIMIT = 1024  # That a refusal is believed to ask for.
CUT_BY_BUDGET = "the budget left only"
NANO = 10**9  # A run counts its cost in whole billionths of a dollar.
_LIMIT_FIELDS = {"max_tokens", "max_completion_tokens"}
_MEANT = {"max_completion_tokens": "max_tokens", "streaming": "stream"}  # A refusal's word, and the field at fault.


class Host(Protocol):
    async def authorize(self, soul: str, endpoint: Endpoint) -> tuple[Lease, Mapping[str, str]]:
        """Return the key for one request, and the headers that carry it."""

    async def replace_key(self, endpoint: Endpoint, lease: Lease, fault: Fault) -> bool:
        """Report that a key failed, and return whether another key or a renewed token is ready to be tried."""

    def timeout_seconds(self, soul: str) -> float:
        """Return how long a run of the soul may take."""

    def warn(self, kind: str, soul: str, text: str | None) -> None:
        """Raise an alert, or with None clear it."""


@dataclass
class Server:
    """What is known of an endpoint, shared by all the souls that use it."""

    probe: asyncio.Future[int] | None = None
    probed_at: float = -math.inf
    has_written: bool = False
    opens_tags: bool = False  # Its chat template does, so that a reply begins in the midst of reasoning.
    billed_prices: Prices | None = None  # From its last bill, for a model that no list has.
    closed: dict[Lease, tuple[float, Fault]] = field(default_factory=dict)  # By Retry-After, until when and why.


@dataclass(frozen=True)
class LinkServices:
    """The collaborators that all links share."""

    host: Host
    spending: Spending
    clients: Clients
    clock: Clock


class Link:
    """One soul's use of one endpoint. A soul can provoke a refusal, so what one teaches holds for that soul alone."""

    def __init__(self, soul: str, endpoint: Endpoint, server: Server, services: LinkServices) -> None:
        self.soul, self.endpoint, self.server, self._services = soul, endpoint, server, services
        self.since = services.clock.steady()
        self.failure: tuple[float, ZooError] | None = None  # When it last gave up, and why.
        self.is_out = False  # Whether that failure was an outage.
        self._dialect = DIALECTS[endpoint.listing.api]
        self._found_window = 0
        self._reply_limit = endpoint.max_tokens
        self._refused: set[str] = set()
        self._counted: Counted | None = None
        self._sent: Json = {}
        self._has_answered = False

    async def window(self) -> int:
        """Return the context window in tokens, or 0 if it is unknown."""
        endpoint = self.endpoint
        stated = endpoint.window or (0 if endpoint.is_self_hosted else endpoint.listing.window)
        return min(
            filter(None, [stated or await self._probe() or endpoint.listing.window, self._found_window]), default=0
        )

    async def send(self, run: Run, body: Json, headers: Mapping[str, str], display: Display, cap: float) -> Answer:
        """Make one try, with a reply of at most `cap` tokens."""
        endpoint, prompt, size = self.endpoint, Prompt.of(body), await self.window()
        client = await self._services.clients.to(endpoint.url, endpoint.proxy)
        most = ceiling(prompt, self._counted)
        estimate = min(most, prompt.size // BYTES_PER_TOKEN)
        room = max(size - estimate, size // 4) if size else math.inf
        prices = self._prices(estimate)
        need = Need(estimate, int(min(self._reply_limit, room, cap)), most, prices)
        reservation = await self._services.spending.reserve(self.soul, need, run.shares)
        self._sent = sent = self._complete(body, reservation.reply)
        reply, end = self._dialect.reply(lambda id: to_json(id) in to_json(body)), End.ABANDONED

        def on_text(text: str) -> None:
            if reply.size > reservation.reply * 4 * MOST_BYTES_PER_TOKEN:
                raise Unavailable(f"the model wrote far past its limit of {reservation.reply:,} tokens; it was cut off")
            if text:
                display.add(text)

        def stall_limit() -> tuple[float, Cause]:
            if (left := self.time_left(run)) >= endpoint.stall_seconds:
                return endpoint.stall_seconds, Cause.STALL
            is_long = left >= min(LONG_SILENCE, self._services.host.timeout_seconds(self.soul) / 2)
            return left, Cause.SILENCE if is_long else Cause.DEADLINE

        display.begin(self._hold_seconds())
        try:
            await post(
                client,
                self._dialect.url(endpoint),
                {**headers, **self._dialect.headers},
                sent,
                reply,
                on_text,
                stall_limit,
            )
            end = End.ANSWERED
        except Fault as fault:
            end = End.ABANDONED if fault.cause in (Cause.STALL, Cause.SILENCE, Cause.DEADLINE) else End.REFUSED
            raise
        finally:
            display.stop()
            paid = self._settle(run, reservation, prompt, reply, end)
        await self._check(body, reply)
        display.finish()
        return self._answer(reply, paid, self._limit_met(reservation, paid, size))

    def learn(self, fault: Fault) -> bool:
        """Take in a refusal of the latest try. Returns whether the same request now has a better chance."""
        asked = next((value for key, value in self._sent.items() if re.fullmatch(r"max_\w*tokens", key)), 0)
        if fault.cause is Cause.REPLY_LIMIT and asked > LEAST_REPLY_LIMIT:
            named = [number for number in numbers_in(fault) if LEAST_REPLY_LIMIT <= number < asked]
            self._reply_limit = max(named, default=asked // 2)
            return True
        if fault.cause is Cause.WINDOW:
            self._found_window = window.stated_in(fault) or self._found_window
        if fault.cause is not Cause.REQUEST:
            return False
        fields = self._fields_named_in(fault)
        self._refused = self._refused | fields if fields else set()  # What was left out in vain goes back in.
        return bool(fields)

    def time_left(self, run: Run) -> float:
        """Return the seconds that a try may take.

        It ends a little before the run's deadline, so that the run fails with the model's fault and not as hung.
        """
        return max(run.deadline - self._services.clock.steady() - 0.5, 0.05)

    def _fields_named_in(self, fault: Fault) -> set[str]:
        """Return the optional fields of the latest try that a refusal names.

        The reply limit may change its name, but is never left out.
        """
        needed = {"reasoning", "include"} if self.endpoint.reasoning else set()
        needed |= _LIMIT_FIELDS if self._refused & _LIMIT_FIELDS else set()
        optional = {"stream", *self._dialect.optional} - needed - self.endpoint.extra.keys() - self._refused
        words, sent = set(re.findall(r"\w+", fault.said.lower())), to_json(self._sent)
        words |= {_MEANT[word] for word in words & _MEANT.keys()}
        return {name for name in optional & words if f'"{name}":' in sent}

    async def _probe(self, again: bool = False) -> int:
        server, now = self.server, self._services.clock.steady()
        if server.probe is None or again or now > server.probed_at + PROBE_AGAIN_SECONDS:
            server.probe, server.probed_at = asyncio.ensure_future(self._ask_window()), now
        return await asyncio.shield(server.probe)

    async def _ask_window(self) -> int:
        try:
            _, headers = await self._services.host.authorize(self.soul, self.endpoint)
            client = await self._services.clients.to(self.endpoint.url, self.endpoint.proxy)
        except (ZooError, Fault):
            return 0  # The call itself will say why.
        return await window.probe(client, self.endpoint, {**headers, **self._dialect.headers})

    def _hold_seconds(self) -> float:
        if self.server.opens_tags:
            return math.inf
        if not (self.endpoint.is_self_hosted and self.endpoint.listing.api == "chat"):
            return 0
        return HOLD_SECONDS if self.server.has_written else FIRST_HOLD_SECONDS

    def _prices(self, prompt_tokens: int) -> Prices:
        hour = int(self._services.clock.now() // 3600 % 24)
        unpriced = Prices() if self.endpoint.listing.api == "messages" else UNPRICED
        listed = self.endpoint.listed_prices(hour, prompt_tokens)
        return self.endpoint.prices or listed or self.server.billed_prices or unpriced

    def _complete(self, body: Json, reply_tokens: int) -> Json:
        body = self._dialect.limited(body, self.endpoint, reply_tokens, self._refused)
        body = {key: value for key, value in (body | {"stream": True}).items() if key not in self._refused}
        return body | self.endpoint.extra | {"model": self.endpoint.name}

    def _settle(self, run: Run, reservation: Reservation, prompt: Prompt, reply: Reply, end: End) -> Bill:
        need, said = reservation.need, reply.usage
        prices = self._prices(said.prompt if said else need.prompt)
        paid = bill(reservation, prompt.size, reply, end, prices, is_set=bool(self.endpoint.prices))
        self._services.spending.settle(reservation, paid.reported, paid.charged)
        run.count("tokens", paid.reported.tokens)
        run.count("cost", round(paid.reported.cost * NANO))
        if said and said.prompt:
            self._counted = Counted(prompt, max(said.prompt, prompt.size // MOST_BYTES_PER_TOKEN))
        if said and said.bill:
            rate = said.bill / max(1, paid.reported.tokens) * 1e6
            self.server.billed_prices = replace(prices, input=rate, output=rate)
        if (tokens := paid.usage.prompt + paid.usage.output) > (possible := need.most + reservation.reply):
            self._services.host.warn(
                "usage",
                self.soul,
                f"The model endpoint billed {self.soul} {tokens:,} tokens for a call that can cost {possible:,}. It "
                "miscounts, adds a prompt of its own or ignores max_tokens, so no budget can bound its bill. Check it.",
            )
        return paid

    async def _check(self, body: Json, reply: Reply) -> None:
        """Raise if a reply that looks complete was moderated, or answers a prompt that the server truncated."""
        if reply.finish == "moderation":
            raise Fault(Cause.MODERATION, reply.text)
        if not self.endpoint.is_self_hosted or not reply.usage:
            return
        read, chars = reply.usage.prompt, text_chars(body)
        guess = window.truncated_to(read, chars)
        # Ollama states its window only once it has loaded the model.
        may_state_now = not self._has_answered and chars > window.SMALLEST_WINDOW and not await self._probe()
        stated = await self._probe(again=True) if guess or (may_state_now and not self.endpoint.window) else 0
        self._has_answered = True
        size = stated or (guess if self.endpoint.listing.api == "chat" else 0)  # A relay may convert counts badly.
        if size and read <= size and chars > size * (2 if guess else 4):
            self._found_window = size
            said = f"it read only {read:,} tokens of a longer prompt, and did not say so; its window is {size:,}"
            advice = "Conversations are now fitted to that. For more, raise it at the server (OLLAMA_CONTEXT_LENGTH)."
            self._services.host.warn("window", self.soul, f"The model {self.endpoint.name} truncates: {said}. {advice}")
            raise Fault(Cause.WINDOW, said)

    def _limit_met(self, reservation: Reservation, paid: Bill, size: int) -> str:
        setting, tokens = self.endpoint.setting, reservation.reply
        is_full = paid.usage.prompt + paid.usage.output + SMALLEST_REPLY > size
        if size and (is_full or tokens == reservation.need.reply < self._reply_limit):
            return f"the model's context window of {size:,} tokens was full; see {setting}.context_tokens"
        if tokens < reservation.need.reply:
            return f"{CUT_BY_BUDGET} {tokens:,} tokens for it; raise the soul's daily_tokens or daily_cost"
        return f"it met the reply limit of {tokens:,} tokens; raise {setting}.max_tokens, or lower {setting}.reasoning"

    def _answer(self, reply: Reply, paid: Bill, limit: str) -> Answer:
        reasoning, text = thinking.split(reply.text)
        self.server.opens_tags |= bool(reasoning) and not thinking.is_opened(reply.text)
        self.server.has_written |= bool(reply.text)
        message: ReplyMessage = {"role": "assistant", "content": text or None}
        if reply.calls:
            message["tool_calls"] = [call.as_json() for call in reply.calls]
        if thoughts := (state := reply.state()).get("reasoning_content"):
            message["reasoning_content"] = thoughts
        read, written = paid.usage.prompt, paid.usage.output
        answer: Answer = {
            "message": message,
            "finish_reason": "length" if reply.finish == "length" else "tool_calls" if reply.calls else "stop",
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
            "state": state,
        }
        if reply.finish == "length":
            answer["cut"] = f"the model's reply was cut short: {limit}"
        return answer
