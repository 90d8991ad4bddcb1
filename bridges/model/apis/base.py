"""Defines what the model APIs have in common: a dialect, and a reply that is built from a stream."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, NoReturn, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from bridges.host.messages import Json
from bridges.model.endpoint import Endpoint
from bridges.model.faults import Cause, Fault, refusal
from bridges.model.prices import Usage
from zoolib.errors import Denied, Unavailable, ZooError
from zoolib.text import one_line, to_json

MAX_TOOL_CALLS = 32
MAX_BLOCKS = 256  # Of text, reasoning and calls in one reply.
TOO_MANY_CALLS = f"the model made more than {MAX_TOOL_CALLS} tool calls at once"

Finish = Literal["stop", "length", "moderation"]
M = TypeVar("M", bound=BaseModel)


def _believable(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < 10**9 else None


def _finite(value: object) -> object:
    """Refuse NaN and infinity, which pydantic reads and no wire of ours carries."""
    to_json(value)
    return value


Anything = Annotated[object, AfterValidator(_finite)]
Table = Annotated[Json, AfterValidator(_finite)]
Count = Annotated[int, BeforeValidator(lambda value: int(_believable(value) or 0))]
Dollars = Annotated[float | None, BeforeValidator(_believable)]
Word = Annotated[str, Field(max_length=256)]
ImageType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
# Inline only: any other URL would have the provider fetch from a host that the soul was not granted.
InlineImage = Annotated[str, Field(pattern=r"^data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+$")]


class Fields(BaseModel):
    """The fields of a request that a soul may choose, or those of an event that Prime reads. Others are dropped."""

    model_config = ConfigDict(defer_build=True, cache_strings="keys")  # Or pydantic keeps pieces of past replies.


class CacheMark(Fields):
    type: Literal["ephemeral"]


class _Upstream(Fields):
    upstream_inference_cost: Dollars = None


class CachedTokens(Fields):
    cached_tokens: Count = 0
    cache_write_tokens: Count = 0


class Billed(Fields):
    """The part of a report of usage in which OpenRouter and its like state the cost."""

    cost: Dollars = None
    is_byok: bool | None = None  # The operator's own key paid the model's maker, so `cost` is only a fee.
    cost_details: _Upstream | None = None

    @property
    def bill(self) -> float | None:
        if not self.is_byok:
            return self.cost
        upstream = self.cost_details.upstream_inference_cost if self.cost_details else None
        return upstream + (self.cost or 0) if upstream else None


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: str
    extra: Json | None = None  # The provider's own, such as Gemini's thought signature.

    def as_json(self) -> Json:
        call = {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": self.arguments}}
        return call | ({"extra_content": self.extra} if self.extra else {})


class Reply(ABC):
    """One reply, built from the events of its stream. None of them is trusted."""

    def __init__(self, is_taken: Callable[[str], bool]) -> None:
        """Begin an empty reply. `is_taken` tells whether the conversation has already used a tool call's id."""
        self.text = ""  # As the model wrote it, think tags and all.
        self.calls: list[ToolCall] = []
        self.finish: Finish | None = None
        self.is_complete = False  # The stream has said that it is.
        self.usage: Usage | None = None
        self.size = 0  # Characters generated so far, reasoning and calls included.
        self._is_taken = is_taken

    @abstractmethod
    def add(self, untrusted_event: bytes) -> str:
        """Take one event, or the whole body from a server that does not stream. Returns the text that it adds."""

    @abstractmethod
    def state(self) -> Json:
        """Return the reasoning that the provider wants back, as fields of the reply's message."""

    def _write(self, text: str) -> str:
        self.text += text
        self.size += len(text)
        return text

    def _begin_call(self, given_id: str | None, name: str, arguments: str = "") -> ToolCall:
        """Add a tool call, with a new id if its own is missing or repeated, which would hide a result.

        The new id has nine letters and digits, since Mistral takes no other.
        """
        if len(self.calls) >= MAX_TOOL_CALLS:
            raise Unavailable(TOO_MANY_CALLS)
        is_new = given_id and not self._is_taken(given_id) and all(call.id != given_id for call in self.calls)
        self.calls.append(
            call := ToolCall(given_id if given_id and is_new else secrets.token_hex(5)[:9], name, arguments)
        )
        return call


class Dialect(ABC):
    path: ClassVar[str]
    request: ClassVar[type[Fields]]
    reply: ClassVar[type[Reply]]
    headers: ClassVar[dict[str, str]] = {}
    optional: ClassVar[tuple[str, ...]]  # The fields that are left out for an endpoint that refuses them by name.

    def admit(self, untrusted_body: object) -> Json:
        """Validate a soul's request, and return the part of it that may be sent."""
        try:
            return self.request.model_validate(untrusted_body).model_dump(exclude_unset=True)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[-1]["loc"]))
            raise Denied(
                f"a request to the model may hold text, inline images and the soul's own tools, and no URL or tool for "
                f"the provider to use: {one_line(place, 100)} does not fit"
            ) from None

    @abstractmethod
    def from_chat(self, request: Json) -> Json:
        """Convert a request from the form of chat completions into this API's."""

    @abstractmethod
    def limited(self, body: Json, endpoint: Endpoint, tokens: int, refused: Set[str]) -> Json:
        """Return the body with a reply limit of `tokens`, and with all else that this API's calls need."""

    def url(self, endpoint: Endpoint, path: str | None = None) -> str:
        parts = urlsplit(endpoint.url)
        return parts._replace(
            path=self._base(parts.path.rstrip("/").removesuffix(self.path)) + (path or self.path)
        ).geturl()

    def _base(self, path: str) -> str:
        return path


def parse(cls: type[M], untrusted_event: bytes) -> M:
    try:
        return cls.model_validate_json(untrusted_event)
    except ValidationError as error:
        if b'"error"' in untrusted_event[:200]:  # In a shape of the provider's own.
            raise refusal(untrusted_event[:4000].decode(errors="replace")) from None
        if error.errors()[0]["type"] == "too_long":
            raise Unavailable(TOO_MANY_CALLS) from None
        raise Fault(Cause.GARBAGE, repr(untrusted_event[:80])) from None


def fail(error: object) -> NoReturn:
    """Raise the error that came inside a stream. Its code may be the status that it would have had."""
    code = error.get("code") if isinstance(error, dict) else None
    status = code if isinstance(code, int) and 400 <= code < 600 else 0
    raise refusal(error if isinstance(error, str) else to_json(error), status)


def plain_turns(request: Json, api: str) -> tuple[str, list[Json]]:
    """Split a request into its system prompt and its other messages, whose content becomes a list of parts."""
    messages = request["messages"]
    if request.get("tools") or any(m["role"] == "tool" or m.get("tool_calls") for m in messages):
        raise ZooError(f'this model speaks the API "{api}": use work.converse for tools, or set model.api = "chat"')
    turns = [
        {
            "role": m["role"],
            "content": c if isinstance(c := m.get("content") or "", list) else [{"type": "text", "text": c}],
        }
        for m in messages
    ]
    system = (part.get("text", "") for m in turns if m["role"] in ("system", "developer") for part in m["content"])
    return "\n\n".join(system), [m for m in turns if m["role"] in ("user", "assistant")]
