"""Builds one reply from the chunks of a chat-completions stream, trusting none of them."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from identities.errors import ZooError
from identities.text import one_line

MAX_TOOL_CALLS = 32
_TOO_MANY = f"the model made more than {MAX_TOOL_CALLS} tool calls at once"


class _Function(BaseModel):
    name: str | None = Field(None, max_length=256)
    arguments: str | None = None


class _ToolCall(BaseModel):
    index: int | None = Field(None, ge=0)
    id: str | None = Field(None, max_length=256)
    function: _Function | None = None


class _Delta(BaseModel):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_ToolCall] | None = Field(None, max_length=MAX_TOOL_CALLS)


class _Choice(BaseModel):
    delta: _Delta | None = None
    message: _Delta | None = None  # From a server that does not stream.
    finish_reason: str | None = Field(None, max_length=64)


class _Chunk(BaseModel, cache_strings="keys"):  # Or pydantic keeps 16,000 pieces of past replies.
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None


@dataclass
class Reply:
    text: str = ""
    reasoning: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    finish_reason: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    size: int = 0  # Characters generated so far.
    _by_index: dict[int | None, dict[str, Any]] = field(default_factory=dict)

    def add(self, untrusted_chunk: str | bytes) -> str:
        """Take one chunk, and return the visible text that it adds."""
        try:
            chunk = _Chunk.model_validate_json(untrusted_chunk)
        except ValidationError as error:
            if error.errors()[0]["type"] == "too_long":
                raise ZooError(_TOO_MANY) from None
            raise ZooError(f"the model sent no chat completion, but: {one_line(repr(untrusted_chunk), 80)}") from None
        if chunk.error:
            raise ZooError(f"the model reported an error: {one_line(str(chunk.error))}")
        if isinstance(chunk.usage, dict):
            self.completion_tokens = _count(chunk.usage.get("completion_tokens"))
            rest = _count(chunk.usage.get("total_tokens")) - self.completion_tokens
            self.prompt_tokens = max(_count(chunk.usage.get("prompt_tokens")), rest)
        if not chunk.choices:
            return ""
        choice = chunk.choices[0]
        delta = choice.delta or choice.message or _Delta()
        self.finish_reason = choice.finish_reason or self.finish_reason or ("stop" if choice.message else None)
        text, reasoning = delta.content or "", delta.reasoning_content or delta.reasoning or ""
        self.text += text
        self.reasoning += reasoning
        self.size += len(text) + len(reasoning)
        for part in delta.tool_calls or ():
            self._add_tool_call(part)
        return text

    def _add_tool_call(self, part: _ToolCall) -> None:
        known = self._by_index.get(part.index)
        if known is None or (part.id and part.id != known["id"]):  # Some servers number every call 0.
            if len(self.tool_calls) >= MAX_TOOL_CALLS:
                raise ZooError(_TOO_MANY)
            id = part.id or f"call_{len(self.tool_calls)}"
            known = self._by_index[part.index] = {"id": id, "type": "function", "function": {"arguments": ""}}
            self.tool_calls.append(known)
        function = part.function or _Function()
        known["function"]["name"] = function.name or known["function"].get("name", "")
        known["function"]["arguments"] += function.arguments or ""
        self.size += len(function.arguments or "")

    def as_json(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": self.text or None}
        if self.tool_calls:
            message["tool_calls"] = self.tool_calls
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        usage = {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.completion_tokens}
        usage["total_tokens"] = sum(usage.values())
        return {"message": message, "finish_reason": self.finish_reason, "usage": usage}


def _count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 <= value < 10**9 else 0
