"""Speaks OpenAI's Responses API, which xAI and a ChatGPT subscription offer too."""

from collections.abc import Callable, Set
from typing import Literal

from pydantic import Field

from bridges.host.messages import Json
from bridges.model.apis.base import (
    MAX_BLOCKS,
    Anything,
    Billed,
    CachedTokens,
    Count,
    Dialect,
    Fields,
    InlineImage,
    Reply,
    Word,
    fail,
    parse,
    plain_turns,
)
from bridges.model.endpoint import CHATGPT, Endpoint
from bridges.model.faults import Cause, Fault
from bridges.model.prices import Usage


class _Text(Fields):
    type: Literal["input_text", "output_text", "summary_text"]
    text: str


class _Image(Fields):
    type: Literal["input_image"]
    image_url: InlineImage


class _Message(Fields):
    """A message of the input. No item keeps its id, by which it could name something that the account has stored."""

    type: Literal["message"] = "message"
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Text | _Image]
    phase: Word | None = None


class _Call(Fields):
    type: Literal["function_call"]
    call_id: Word
    name: Word
    arguments: str


class _Result(Fields):
    type: Literal["function_call_output"]
    call_id: Word
    output: str | list[_Text | _Image]


class _Thought(Fields):
    type: Literal["reasoning"]
    encrypted_content: str
    summary: list[_Text] = []


class _Tool(Fields):
    type: Literal["function"]  # Not the provider's own tools, such as web search.
    name: Word
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class _Effort(Fields):
    effort: Word | None = None


class _Request(Fields):
    input: list[_Message | _Call | _Result | _Thought] = Field(min_length=1)
    instructions: str | None = None
    tools: list[_Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | None = None
    parallel_tool_calls: bool | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning: _Effort | None = None  # With no summary, which nobody would read, and which needs a verified account.
    include: list[Literal["reasoning.encrypted_content"]] | None = None
    prompt_cache_key: Word | None = None


class _Part(Fields):
    type: Word = ""
    text: str = ""


class _Item(Fields):
    type: Word
    content: list[_Part] | None = None
    phase: Word | None = None
    summary: list[_Part] | None = None
    encrypted_content: str | None = None
    call_id: Word | None = None
    name: Word = ""
    arguments: str = ""

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content or () if part.type == "output_text")


class _Usage(Billed):
    input_tokens: Count = 0
    output_tokens: Count = 0
    total_tokens: Count = 0
    input_tokens_details: CachedTokens | None = None

    def split(self) -> Usage:
        details, prompt = self.input_tokens_details or CachedTokens(), self.input_tokens
        cached = min(prompt, details.cached_tokens)
        written = min(prompt - cached, details.cache_write_tokens)
        output = max(self.output_tokens, self.total_tokens - prompt)
        return Usage(prompt - cached - written, cached, written, output, self.bill)


class _Incomplete(Fields):
    reason: Word | None = None


class _Whole(Fields):
    status: Word | int | None = None
    output: list[_Item] | None = Field(None, max_length=MAX_BLOCKS)
    incomplete_details: _Incomplete | None = None
    usage: _Usage | None = None
    error: Anything = None


class _Event(_Whole):
    type: Word = ""
    delta: str = ""
    item: _Item | None = None
    response: _Whole | None = None


class _Reply(Reply):
    def __init__(self, is_taken: Callable[[str], bool]) -> None:
        super().__init__(is_taken)
        self._items: list[_Item] = []

    def add(self, untrusted_event: bytes) -> str:
        if untrusted_event == b"[DONE]":
            return ""
        event = parse(_Event, untrusted_event)
        whole = event.response or event
        if whole.usage:
            self.usage = whole.usage.split()
        if whole.error or event.type == "error" or whole.status == "failed":
            fail(whole.error or untrusted_event.decode(errors="replace"))
        if event.type == "response.output_text.delta":
            return self._write(event.delta)
        self.size += len(event.delta)
        if event.type == "response.output_item.done" and event.item:
            self._keep(event.item)
        return self._conclude(whole) if whole.status in ("completed", "incomplete") else ""

    def state(self) -> Json:
        kept = (item for item in self._items if item.encrypted_content or item.text)
        return {"output": [item.model_dump(exclude_defaults=True) for item in kept]}

    def _keep(self, item: _Item) -> None:
        if len(self._items) >= MAX_BLOCKS:
            raise Fault(Cause.GARBAGE, f"over {MAX_BLOCKS} items in one reply")
        self._items.append(item)
        self.size += 1  # A finished thought is progress, though none of it was streamed.
        if item.type == "function_call":
            self._begin_call(item.call_id, item.name, item.arguments)

    def _conclude(self, whole: _Whole) -> str:
        """Finish the reply from its last event, in which ChatGPT does not repeat the items.

        Commentary is left out of the answer, unless there is nothing else.
        """
        for item in (whole.output or [])[len(self._items) :]:
            self._keep(item)
        reason = whole.incomplete_details.reason if whole.incomplete_details else None
        is_refused = any(part.type == "refusal" for item in self._items for part in item.content or ())
        is_whole = whole.status == "completed"
        self.finish = "moderation" if is_refused or reason == "content_filter" else "stop" if is_whole else "length"
        self.is_complete = True
        said = [item for item in self._items if item.text]
        answer = "\n".join(item.text for item in [item for item in said if item.phase != "commentary"] or said)
        if not self.text:
            return self._write(answer)
        self.text = answer or self.text
        return ""


class Responses(Dialect):
    path, request, reply = "/responses", _Request, _Reply
    optional = ("reasoning", "include", "temperature", "prompt_cache_key")

    def from_chat(self, request: Json) -> Json:
        system, turns = plain_turns(request, "responses")
        items = [turn | {"content": [_part_of(part, turn["role"]) for part in turn["content"]]} for turn in turns]
        chosen = {key: request[key] for key in request.keys() & {"temperature"}}
        return {"input": items, "instructions": system or "Answer the user."} | chosen  # ChatGPT needs instructions.

    def limited(self, body: Json, endpoint: Endpoint, tokens: int, refused: Set[str]) -> Json:
        """Set the reply limit, and turn storing off. ChatGPT takes no limit, so there Prime can only cut the stream."""
        limit = {} if endpoint.listing.provider == CHATGPT else {"max_output_tokens": tokens}
        body = {key: value for key, value in body.items() if key != "include" or "reasoning" not in refused}
        return body | limit | {"store": False}


def _part_of(part: Json, role: str) -> Json:
    if part["type"] == "text":
        return {"type": "input_text" if role == "user" else "output_text", "text": part["text"]}
    return {"type": "input_image", "image_url": part["image_url"]["url"]}
