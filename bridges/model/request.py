"""Declares what a soul may ask of its model, and what it gets back."""

import re
from typing import Literal, NotRequired, Self, TypedDict, final

from pydantic import BaseModel, Field, model_validator

from bridges.host.messages import Json, Shape
from bridges.model.apis import DIALECTS
from bridges.model.apis.base import Word
from bridges.model.apis.chat import Message, Tool
from bridges.model.endpoint import Endpoint

# Those by which Hermes names itself to a provider, and asks for features of an API.
_HEADERS = re.compile(
    r"user-agent|originator|http-referer|x-title|(x-)?anthropic-beta|editor-version|openai-intent|x-initiator"
    r"|copilot-(integration-id|vision-request)|session_id|x-client-request-id|x-grok-conv-id"
)
# For another model, shorter, with no earlier reasoning, or with no images.
ReshapeCause = Literal["model", "window", "state", "images"]


class Shaped(BaseModel):
    """A request that Hermes has put into the API of one model."""

    model: Word  # The `id` of the shape that it follows.
    body: Json
    headers: dict[Word, Word] = Field({}, max_length=32)


class Completion(BaseModel):
    """Either messages as in chat completions, or a shaped request. Any other field is dropped."""

    messages: list[Message] | None = Field(None, min_length=1, repr=False)
    tools: list[Tool] | None = Field(None, repr=False)
    tool_choice: Literal["auto", "none", "required"] | None = Field(None, repr=False)
    temperature: float | None = Field(None, ge=0, le=2, repr=False)
    shaped: Shaped | None = Field(None, repr=False)
    show: bool = Field(True, repr=False)  # Whether the reply streams to whoever follows the run.

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if bool(self.messages) == bool(self.shaped):
            raise ValueError("give messages")
        return self

    def body(self, endpoint: Endpoint) -> Json:
        dialect = DIALECTS[endpoint.listing.api]
        if self.shaped:
            return dialect.admit(self.shaped.body)
        return dialect.from_chat(self.model_dump(exclude_none=True, exclude={"show"}))

    def headers(self) -> dict[str, str]:
        given = {name.lower(): value for name, value in self.shaped.headers.items()} if self.shaped else {}
        return {name: v.strip() for name, v in given.items() if _HEADERS.fullmatch(name) and re.fullmatch("[ -~]+", v)}


class ReplyMessage(TypedDict):
    """The model's message, in the form of chat completions whatever the API."""

    role: Literal["assistant"]
    content: str | None
    tool_calls: NotRequired[list[Json]]
    reasoning_content: NotRequired[str]


class TokenCounts(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


@final
class Answer(TypedDict):
    message: ReplyMessage
    finish_reason: Literal["stop", "length", "tool_calls"]
    usage: TokenCounts
    state: Json  # The reasoning to send back, in the API's own form.
    cut: NotRequired[str]  # For a reply that met a limit: which, and the setting for it.
    model: NotRequired[str]  # For a reply that another model gave in an earlier attempt: that model's id.


@final
class Reshape(TypedDict):
    """Tells the soul, in place of an answer, to shape its request again."""

    reshape: Shape
    cause: ReshapeCause
    error: str  # For when it cannot.
