"""Speaks Anthropic's Messages API, which MiniMax and others offer too."""

from collections.abc import Callable, Set
from typing import Literal

from pydantic import Field

from bridges.host.messages import Json
from bridges.model.apis.base import (
    MAX_BLOCKS,
    Anything,
    CacheMark,
    Count,
    Dialect,
    Fields,
    Finish,
    ImageType,
    Reply,
    ToolCall,
    Word,
    fail,
    parse,
    plain_turns,
)
from bridges.model.endpoint import Endpoint
from bridges.model.faults import Cause, Fault
from bridges.model.prices import Usage
from zoolib.text import to_json

LEAST_THINKING_TOKENS = 1024  # That the API takes as a budget.
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "moderation",
}


class _Cacheable(Fields):
    cache_control: CacheMark | None = None


class _Text(_Cacheable):
    type: Literal["text"]
    text: str


class _Source(Fields):
    type: Literal["base64"]  # Not a URL, and not a file that the account has stored.
    media_type: ImageType
    data: str


class _Image(_Cacheable):
    type: Literal["image"]
    source: _Source


class _ToolUse(_Cacheable):
    type: Literal["tool_use"]
    id: Word
    name: Word
    input: Json


class _ToolResult(_Cacheable):
    type: Literal["tool_result"]
    tool_use_id: Word
    content: str | list[_Text | _Image]


class _Thought(Fields):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None


class _Message(Fields):
    role: Literal["user", "assistant"]
    content: str | list[_Text | _Image | _ToolUse | _ToolResult | _Thought]


class _Tool(_Cacheable):
    type: Literal["custom"] = "custom"  # Each of the provider's own tools has a type of its own.
    name: Word
    description: str | None = None
    input_schema: Json


class _ToolChoice(Fields):
    type: Literal["auto", "any", "none"]


class _Thinking(Fields):
    type: Literal["enabled", "adaptive", "disabled"]
    budget_tokens: int = 0
    display: Word | None = None


class _Output(Fields):
    effort: Word


class _Request(Fields):
    messages: list[_Message] = Field(min_length=1)
    system: str | list[_Text] | None = None
    tools: list[_Tool] | None = None
    tool_choice: _ToolChoice | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    thinking: _Thinking | None = None
    output_config: _Output | None = None


class _Block(Fields):
    """A block, or the delta that adds to one."""

    type: Word = ""
    text: str = ""
    thinking: str = ""
    signature: str | None = None
    data: str = ""
    id: Word | None = None
    name: Word = ""
    input: Anything = None
    partial_json: str = ""
    stop_reason: Word | None = None


class _Usage(Fields):
    input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    output_tokens: Count = 0


class _Whole(Fields):
    content: list[_Block] = Field([], max_length=MAX_BLOCKS)
    stop_reason: Word | None = None
    usage: _Usage | None = None


class _Event(_Whole):
    type: Word
    index: int = 0
    message: _Whole | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    error: Anything = None


class _Reply(Reply):
    def __init__(self, is_taken: Callable[[str], bool]) -> None:
        super().__init__(is_taken)
        self._blocks: dict[int, _Block] = {}
        self._calls: dict[int, ToolCall] = {}

    def add(self, untrusted_event: bytes) -> str:
        if untrusted_event == b"[DONE]":
            return ""
        event = parse(_Event, untrusted_event)
        if event.type == "error":
            fail(event.error or untrusted_event.decode(errors="replace"))
        if usage := (event.message or event).usage:
            self._count(usage)
        if reason := (event.delta or event).stop_reason:
            self.finish = _FINISHES.get(reason, "stop")
        self.is_complete = event.type in ("message_stop", "message")
        if event.type == "content_block_delta" and event.delta and event.index in self._blocks:
            return self._extend(event.index, event.delta)
        blocks = [(event.index, event.content_block)] if event.content_block else enumerate(event.content)
        return "".join(self._begin(index, block) for index, block in blocks)

    def state(self) -> Json:
        """Return all the blocks in order if any is reasoning, since a signature covers its block's place among them."""
        if not any(block.type.endswith("thinking") for block in self._blocks.values()):
            return {}
        return {"content": [found for index in self._blocks if (found := self._as_json(index))]}

    def _count(self, new: _Usage) -> None:
        """Update the usage. Counts are running totals, and a later event may leave some out."""
        old = self.usage or Usage()
        self.usage = Usage(
            new.input_tokens or old.fresh,
            new.cache_read_input_tokens or old.cached,
            new.cache_creation_input_tokens or old.written,
            new.output_tokens or old.output,
        )

    def _begin(self, index: int, block: _Block) -> str:
        if len(self._blocks) >= MAX_BLOCKS or index in self._blocks:
            raise Fault(Cause.GARBAGE, f"a block that came twice, or over {MAX_BLOCKS} of them")
        self._blocks[index] = _Block(type=block.type, data=block.data)
        if block.type == "tool_use":
            self._calls[index] = self._begin_call(block.id, block.name, to_json(block.input) if block.input else "")
        return self._extend(index, block)

    def _extend(self, index: int, delta: _Block) -> str:
        block = self._blocks[index]
        block.text += delta.text
        block.thinking += delta.thinking
        block.signature = (block.signature or "") + (delta.signature or "")
        if index in self._calls:
            self._calls[index].arguments += delta.partial_json
        self.size += len(delta.thinking) + len(delta.partial_json)
        return self._write(delta.text)

    def _as_json(self, index: int) -> Json | None:
        block = self._blocks[index]
        if call := self._calls.get(index):
            return {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}  # Hermes fills in the input.
        fields = {"text": {"text"}, "thinking": {"thinking", "signature"}, "redacted_thinking": {"data"}}
        is_empty = block.type == "text" and not block.text.strip()  # The API sends such blocks, and refuses them.
        return None if block.type not in fields or is_empty else block.model_dump(include={"type", *fields[block.type]})


class Messages(Dialect):
    path, request, reply = "/messages", _Request, _Reply
    headers = {"anthropic-version": "2023-06-01"}
    optional = ("temperature",)

    def from_chat(self, request: Json) -> Json:
        system, turns = plain_turns(request, "messages")
        messages = [turn | {"content": list(map(_block_of, turn["content"]))} for turn in turns]
        chosen = {"system": system or None, "temperature": request.get("temperature")}
        return {"messages": messages} | {key: value for key, value in chosen.items() if value is not None}

    def limited(self, body: Json, endpoint: Endpoint, tokens: int, refused: Set[str]) -> Json:
        """Set the reply limit, and lower the thinking budget so that it leaves room for the answer."""
        body = body | {"max_tokens": tokens}
        if budget := min((body.get("thinking") or {}).get("budget_tokens", 0), tokens * 3 // 4):
            body["thinking"] = body["thinking"] | {"budget_tokens": budget}
            if budget < LEAST_THINKING_TOKENS:
                del body["thinking"]
        return body

    def _base(self, path: str) -> str:
        return f"{path.removesuffix('/v1')}/v1"


def _block_of(part: Json) -> Json:
    if part["type"] == "text":
        return part
    kind, _, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
