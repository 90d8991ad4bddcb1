"""The `model` capability: budget, retries and streaming around one upstream call."""

import asyncio
import itertools
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pydantic import BaseModel, Field

from bridges.declare import Call, Capability, Run, remote
from bridges.model.ceiling import Counted, Prompt, ceiling
from bridges.model.reply import Reply
from bridges.model.spending import Reservation, Spending
from bridges.model.upstream import Endpoint, Refused, complete, new_client
from bus.clock import Clock
from identities.errors import ZooError
from identities.secrets import Mask

if TYPE_CHECKING:
    import httpx

MAX_TRIES = 3
LONGEST_WAIT = 60.0
BYTES_PER_TOKEN = 3  # Cautious for prose; the estimate, which counts when the provider reports nothing.
MOST_BYTES_PER_TOKEN = 8  # A report below this is not believed.


class ModelHost(Protocol):
    def endpoint(self, soul: str) -> Endpoint:
        """Raises an error that says how to set a model, if there is none."""

    def rotate(self, endpoint: Endpoint, refusal: Refused) -> bool:
        """Whether another key of the pool is ready to be tried."""

    def cost(self, soul: str, prompt_tokens: int, completion_tokens: int) -> float: ...

    def streamed(self, run: Run, text: str) -> None: ...


class _Text(BaseModel):
    type: Literal["text"]
    text: str


class _Message(BaseModel):
    """Text only: an image's URL would have the provider fetch from a host that the soul was not granted."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Text] | None = None
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None


class _Tool(BaseModel):
    type: Literal["function"]  # Not the provider's own tools, such as web search.
    function: dict[str, Any]


class Completion(BaseModel):
    """The fields that a soul may choose. Any other is dropped."""

    messages: list[_Message] = Field(min_length=1, repr=False)
    tools: list[_Tool] | None = Field(None, repr=False)
    tool_choice: Literal["auto", "none", "required"] | None = Field(None, repr=False)
    temperature: float | None = Field(None, ge=0, le=2, repr=False)


class Model(Capability):
    key = "model"
    default = True

    def __init__(self, models: ModelHost, spending: Spending, clock: Clock, mask: Mask) -> None:
        self._host, self._spending, self._clock, self._mask = models, spending, clock, mask
        self._rests: dict[Endpoint, tuple[float, str]] = {}  # Until when, in steady time, and why.
        self._dislikes: dict[str, set[str]] = {}  # By URL, the optional fields that it has refused.
        self._counted: dict[str, tuple[str, Counted]] = {}  # Each soul's last prompt, and which model counted it.
        self._client: httpx.AsyncClient | None = None

    @remote
    async def model_complete(self, call: Call, args: Completion) -> dict[str, Any]:
        """One chat completion. Its text streams to the listener, and the whole message is the result."""
        request = args.model_dump(exclude_none=True)
        for tries in itertools.count(1):
            endpoint = self._host.endpoint(call.run.soul)
            await self._rest(endpoint, call.run)
            try:
                return await self._attempt(call, endpoint, request)
            except Refused as refusal:
                has_other_key = self._host.rotate(endpoint, refusal)
                if not self._worth_retrying(endpoint, refusal, tries) and not has_other_key:
                    raise ZooError(str(refusal)) from None
        raise AssertionError

    async def _rest(self, endpoint: Endpoint, run: Run) -> None:
        until, why = self._rests.get(endpoint, (0.0, ""))
        wait = until - self._clock.steady()
        if wait > min(LONGEST_WAIT, self._time_left(run)):
            raise ZooError(f"{why} (Retry-After: no call is made for {wait:.0f} s)")
        await asyncio.sleep(max(wait, 0))

    def _worth_retrying(self, endpoint: Endpoint, refusal: Refused, tries: int) -> bool:
        if refusal.status in (400, 422):
            disliked = self._dislikes.setdefault(endpoint.url, set())
            named = {field for field in ("stream_options", "max_completion_tokens") if field in str(refusal)}
            is_news = not named <= disliked
            disliked |= named
            return is_news
        if refusal.status not in (0, 408, 429) and refusal.status < 500:
            return False
        if refusal.retry_after is not None or tries < MAX_TRIES:
            wait = 0.25 * 2**tries if refusal.retry_after is None else refusal.retry_after
            self._rests[endpoint] = self._clock.steady() + wait, str(refusal)
        return tries < MAX_TRIES

    async def _attempt(self, call: Call, endpoint: Endpoint, request: dict[str, Any]) -> dict[str, Any]:
        client = self._client = self._client or await asyncio.to_thread(new_client)
        run, prompt, reply = call.run, Prompt.of(request), Reply()
        size, model = prompt.size, f"{endpoint.name} at {endpoint.url}"
        counter, last = self._counted.get(run.soul, ("", None))
        most = ceiling(prompt, last if counter == model else None)
        held = self._spending.reserve(
            run.soul, min(most, size // BYTES_PER_TOKEN), endpoint.max_tokens, run.shares, most
        )
        stream = self._mask.stream()

        def show(text: str) -> None:
            if text:
                call.emit(text)
                self._host.streamed(run, text)

        def on_text(text: str) -> None:
            if reply.size > held.reply * 4 * MOST_BYTES_PER_TOKEN:
                raise ZooError(f"the model wrote far past its limit of {held.reply:,} tokens, and was cut off")
            show(stream.feed(text))

        def patience() -> float:
            return min(endpoint.stall_seconds, self._time_left(run))

        try:
            await complete(client, endpoint, self._body(endpoint, request, held), reply, on_text, patience)
        except Refused:
            size = 0
            raise
        finally:
            self._settle(run, held, size, reply)
        if reply.prompt_tokens:
            self._counted[run.soul] = model, Counted(prompt, max(reply.prompt_tokens, size // MOST_BYTES_PER_TOKEN))
        show(stream.flush())
        return reply.as_json()

    def _body(self, endpoint: Endpoint, request: dict[str, Any], held: Reservation) -> dict[str, Any]:
        named = self._dislikes.get(endpoint.url, set())
        limit = "max_completion_tokens" if "max_completion_tokens" in named else "max_tokens"
        usage = {} if "stream_options" in named else {"stream_options": {"include_usage": True}}
        return request | usage | {"model": endpoint.name, limit: held.reply, "stream": True}

    def _settle(self, run: Run, held: Reservation, prompt_bytes: int, reply: Reply) -> None:
        prompt = reply.prompt_tokens or min(prompt_bytes // BYTES_PER_TOKEN, held.prompt)
        completion = reply.completion_tokens or min(-(-reply.size // BYTES_PER_TOKEN), held.reply)
        charged = max(prompt + completion, (prompt_bytes + reply.size) // MOST_BYTES_PER_TOKEN)
        if prompt_bytes and not (reply.prompt_tokens or reply.finish_reason):  # Cut off before its bill, so at worst:
            charged = max(charged, held.prompt + held.margin + min(reply.size, held.reply))
        self._spending.settle(held, prompt + completion, charged, self._host.cost(run.soul, prompt, completion))
        run.count("tokens", prompt + completion)

    def _time_left(self, run: Run) -> float:
        """A little short of the deadline, so that the run fails with the model's fault and not as hung."""
        return max(run.deadline - self._clock.steady() - 0.5, 0.05)
