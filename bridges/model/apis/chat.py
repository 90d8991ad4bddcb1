"""Speaks chat completions, as OpenAI defined them and as the other providers vary them."""

import json
from collections.abc import Callable, Set
from typing import Literal

from pydantic import Field

from bridges.host.messages import Json
from bridges.model.apis.base import (
    MAX_BLOCKS,
    MAX_TOOL_CALLS,
    Anything,
    Billed,
    CachedTokens,
    CacheMark,
    Count,
    Dialect,
    Fields,
    Finish,
    InlineImage,
    Reply,
    Table,
    ToolCall,
    Word,
    fail,
    parse,
)
from bridges.model.endpoint import Endpoint
from bridges.model.faults import Cause, Fault
from bridges.model.prices import Usage
from zoolib.text import to_json

_FINISHES: dict[str, Finish] = {"length": "length", "model_length": "length", "content_filter": "moderation"}


class _Text(Fields):
    type: Literal["text"]
    text: str
    cache_control: CacheMark | None = None


class _ImageUrl(Fields):
    url: InlineImage


class _Image(Fields):
    type: Literal["image_url"]
    image_url: _ImageUrl


class _Function(Fields):
    name: Word | None = None
    arguments: str | Table | None = None


class _Call(Fields):
    id: Word
    type: Literal["function"] = "function"
    function: _Function
    extra_content: Json | None = None


class Message(Fields):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Text | _Image] | None = None
    name: Word | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: Word | None = None


class _Definition(Fields):
    name: Word
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class Tool(Fields):
    type: Literal["function"]  # Not the provider's own tools, such as web search.
    function: _Definition


class _Effort(Fields):
    enabled: bool | None = None
    effort: Word | None = None
    type: Word | None = None


class _Request(Fields):
    """The fields that a soul may send.

    Past the first four, they come from Hermes' provider profiles. Of a reply limit only the field's name is used.
    """

    messages: list[Message] = Field(min_length=1)
    tools: list[Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    max_completion_tokens: int | None = None
    reasoning_effort: Word | None = None
    reasoning: _Effort | None = None
    thinking: _Effort | None = None
    think: bool | None = None
    reasoning_split: bool | None = None
    verbosity: Word | None = None
    extra_body: dict[Literal["google"], dict[Literal["thinking_config"], dict[Word, bool | int | Word]]] | None = None
    session_id: Word | None = None
    tags: list[Word] | None = Field(None, max_length=16)


class _CallDelta(Fields):
    index: int | None = Field(None, ge=0)
    id: Word | None = None
    function: _Function | None = None
    extra_content: Table | None = None


class _Part(Fields):
    type: str = "text"
    text: str | None = None
    thinking: object = None


class _Delta(Fields):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Table] | None = None
    tool_calls: list[_CallDelta] | None = Field(None, max_length=MAX_TOOL_CALLS)


class _Usage(Billed):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0
    total_tokens: Count = 0
    prompt_tokens_details: CachedTokens | None = None
    prompt_cache_hit_tokens: Count = 0  # DeepSeek's name.
    cached_tokens: Count = 0  # Kimi's.

    def split(self) -> Usage:
        """Sort the counts into fresh, cached, written and output. Gemini counts reasoning in the total alone."""
        details = self.prompt_tokens_details or CachedTokens()
        prompt = self.prompt_tokens or max(0, self.total_tokens - self.completion_tokens)
        cached = min(prompt, details.cached_tokens or self.prompt_cache_hit_tokens or self.cached_tokens)
        written = min(prompt - cached, details.cache_write_tokens)
        output = max(self.completion_tokens, self.total_tokens - prompt)
        return Usage(prompt - cached - written, cached, written, output, self.bill)


class _Choice(Fields):
    delta: _Delta | None = None
    message: _Delta | None = None  # From a server that does not stream.
    finish_reason: Word | None = None
    usage: _Usage | None = None
    error: Anything = None


class _Groq(Fields):
    usage: _Usage | None = None


class _Chunk(Fields):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    x_groq: _Groq | None = None
    error: Anything = None
    message: Anything = None  # Of an error that has no envelope.
    status: Anything = None


class _Reply(Reply):
    def __init__(self, is_taken: Callable[[str], bool]) -> None:
        super().__init__(is_taken)
        self._reasoning_content = ""
        self._details: list[Json] = []
        self._open: dict[int | None, tuple[str | None, ToolCall]] = {}  # By index, with the id that it came with.

    def add(self, untrusted_event: bytes) -> str:
        if untrusted_event == b"[DONE]":
            self.finish, self.is_complete = self.finish or "stop", True
            return ""
        chunk = parse(_Chunk, untrusted_event)
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if usage := chunk.usage or choice.usage or (chunk.x_groq and chunk.x_groq.usage):
            self.usage = usage.split()
        if error := chunk.error or choice.error:
            fail(error)
        if chunk.message and chunk.choices is None:
            fail({"code": chunk.status, "message": chunk.message})
        if choice.finish_reason in ("error", "insufficient_system_resource"):
            raise Fault(Cause.SERVER, f"its reply ended with {choice.finish_reason}")
        if not self.finish and (choice.finish_reason or (choice.message and not choice.delta)):
            self.finish = _FINISHES.get(choice.finish_reason or "", "stop")
        return self._take(choice.delta or choice.message or _Delta())

    def state(self) -> Json:
        """Return the reasoning under the names that it came by.

        Mistral and Groq refuse a field that they never sent.
        """
        fields = {"reasoning_content": self._reasoning_content, "reasoning_details": self._details}
        return {name: value for name, value in fields.items() if value}

    def _take(self, delta: _Delta) -> str:
        parts = delta.content if isinstance(delta.content, list) else [_Part(text=delta.content)]
        self._reasoning_content += delta.reasoning_content or ""
        self.size += len(delta.reasoning_content or delta.reasoning or "")
        self.size += sum(len(str(part.thinking)) // 2 for part in parts if part.thinking)
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)
        for call in delta.tool_calls or ():
            self._add_call(call)
        if delta.refusal:
            self.finish = "moderation"
        return self._write("".join(part.text or "" for part in parts if part.type == "text"))

    def _add_detail(self, piece: Json) -> None:
        """Join the pieces of a reasoning block. OpenRouter streams its signature last, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        is_same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if last and is_same and not last.get("signature") and "data" not in piece:
            for key, value in piece.items():
                is_text = key in ("text", "summary") and isinstance(value, str)
                last[key] = f"{last.get(key) or ''}{value}" if is_text else value or last.get(key, value)
        elif len(self._details) < MAX_BLOCKS:
            self._details.append(piece)
        else:
            raise Fault(Cause.GARBAGE, f"over {MAX_BLOCKS} blocks of reasoning")

    def _add_call(self, part: _CallDelta) -> None:
        function = part.function or _Function()
        arguments = to_json(function.arguments) if isinstance(function.arguments, dict) else function.arguments or ""
        id, call = self._open.get(part.index, (None, None))
        if call and call.arguments == "{}" and arguments.startswith("{") and not function.name:
            call.arguments = ""  # It only held the place.
        is_renamed = call and call.name and function.name and (function.name != call.name or (part.id or id) != id)
        if call is None or is_renamed or (arguments.lstrip().startswith("{") and _is_whole(call.arguments)):
            call = self._begin_call(part.id, call.name if call else "")  # Some servers number every call 0.
            self._open[part.index] = part.id, call
        call.name, call.extra = function.name or call.name, part.extra_content or call.extra
        call.arguments += arguments
        self.size += len(arguments)


def _is_whole(arguments: str) -> bool:
    try:
        return arguments.rstrip().endswith("}") and json.loads(arguments) is not None
    except (ValueError, RecursionError):
        return False


class Chat(Dialect):
    path, request, reply = "/chat/completions", _Request, _Reply
    optional = ("stream_options", "max_tokens", "max_completion_tokens", "reasoning_content", "temperature", "think")

    def from_chat(self, request: Json) -> Json:
        return request

    def limited(self, body: Json, endpoint: Endpoint, tokens: int, refused: Set[str]) -> Json:
        is_newer = "max_tokens" in refused or "max_completion_tokens" in body.keys() - refused
        body = {key: value for key, value in body.items() if key != "max_completion_tokens"}
        if "reasoning_content" in refused:
            body["messages"] = [{k: v for k, v in m.items() if k != "reasoning_content"} for m in body["messages"]]
        limit = "max_completion_tokens" if is_newer else "max_tokens"
        return body | {limit: tokens} | ({} if "stream" in refused else {"stream_options": {"include_usage": True}})
