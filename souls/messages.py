"""The messages and tools of a conversation, as a soul keeps them: those of chat completions, with a few more keys."""

from typing import Any, NotRequired, TypedDict

from bridges.host.messages import Json


class FunctionCall(TypedDict):
    name: str
    arguments: str  # JSON, as the model wrote it.


class ToolCall(TypedDict):
    id: str
    type: str
    function: FunctionCall
    extra_content: NotRequired[object]  # Gemini's signature.


class Message(TypedDict):
    role: str
    content: Any  # Text, or None in a reply that only calls tools.
    name: NotRequired[str]  # Of the tool whose result this is.
    tool_call_id: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]
    notes: NotRequired[dict[str, str]]  # What the hooks added to a user's message.
    api_content: NotRequired[str]  # In a transcript: the content with its notes, as the model got it.
    images: NotRequired[list[str]]
    digest: NotRequired[list[str]]  # Marks what compaction wrote, and holds the first request and the summary.
    model: NotRequired[str]  # The id of the model that gave this reply or made this call.
    state: NotRequired[Json]  # That model's reasoning, in its API's own form.


class Tool(TypedDict):
    name: str
    description: str
    parameters: object  # A JSON Schema.


class OfferedTool(TypedDict):
    """A tool as a request to a model lists it."""

    type: str
    function: Tool
