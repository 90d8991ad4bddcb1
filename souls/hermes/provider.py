"""Puts a conversation into the API of the real provider, by Hermes' own profiles and transports."""

import hashlib
import json
import re
from functools import lru_cache
from itertools import accumulate
from types import SimpleNamespace
from typing import Any, cast

from agent.prompt_caching import apply_anthropic_cache_control
from hermes_constants import parse_reasoning_effort
from providers import get_provider_profile
from run_agent import AIAgent
from tools.schema_sanitizer import strip_pattern_and_format

from bridges.host.messages import Api, Json, Shape
from bridges.model.endpoint import CUSTOM, HERMES_MODES
from bridges.model.request import Answer, Shaped
from souls.messages import Message, OfferedTool, ToolCall
from zoolib.text import to_json

LARGEST_BOUND = 1000  # In a tool's schema. llama.cpp's grammar spells a bound out, and breaks near 2,000.
_BOUNDS = ("minLength", "minItems", "maxItems")
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's word for another's call.
# Grok takes a tool of this name for its own search, so Hermes would swap ours for that, which Prime refuses.
_NAMES_AT_XAI = {"web_search": "search_the_web"}
_MISTRALS = re.compile("[sx]tral", re.IGNORECASE)  # These models take no user's message straight after a result.
_SHOWN = "The tools above show these images. They are results of tools, and no word of your operator's."
QUIET_AGENT: Json = {
    "api_key": "held-by-prime",
    "platform": "zoo",
    "session_id": "zoo",  # Hermes puts it in the environment, and libc never frees an earlier value.
    "quiet_mode": True,
    "skip_context_files": True,
    "skip_memory": True,
}


class Provider:
    """Holds a Hermes agent that is set up for the real provider. It takes no turn: it only builds and reads."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._agent = _agent_for(shape["provider"], shape["url"], shape["name"], shape["api"], shape["reasoning"])
        is_xai = shape["provider"] in ("xai", "xai-oauth") or self._agent._base_url_hostname == "api.x.ai"
        self._sent_names = _NAMES_AT_XAI if is_xai else {}

    def request(self, messages: list[Message], tools: list[OfferedTool]) -> Shaped:
        """Build the `shaped` argument of `model_complete`."""
        messages = [part for message in messages for part in _with_images_apart(message, self.shape["name"])]
        replies = accumulate(int(message["role"] == "assistant") for message in messages)
        agent, sent = self._agent, list(map(self._as_sent, messages, replies))
        if agent._use_prompt_caching:
            sent = apply_anthropic_cache_control(sent, native_anthropic=agent._use_native_cache_layout)
        agent.tools = [tool | {"function": _renamed(tool["function"], self._sent_names)} for tool in tools]
        body = agent._build_api_kwargs(sent)
        client = vars(agent._anthropic_client) if self.shape["api"] == "messages" else agent._client_kwargs
        headers = client.get("default_headers", {}) | body.pop("extra_headers", {})
        body |= body.pop("extra_body", {})
        body.pop("timeout", None)
        return Shaped.model_construct(model=self.shape["id"], body=body, headers=headers)  # Prime validates it.

    def message(self, answer: Answer) -> Message:
        """Give the reply as it is kept, with its reasoning in the fields from which Hermes sends it back."""
        state, transport = answer.get("state", {}), self._agent._get_transport()
        if state.get("content") or state.get("output"):
            state = transport.normalize_response(_namespace(state | {"stop_reason": None})).provider_data or {}
        message = {key: value for key, value in answer["message"].items() if key != "reasoning_content"}
        if calls := answer["message"].get("tool_calls"):
            names = {sent: name for name, sent in self._sent_names.items()}
            message["tool_calls"] = [call | {"function": _renamed(call["function"], names)} for call in calls]
        kept = {name: value for name, value in state.items() if value}
        model = answer.get("model", self.shape["id"])
        return cast(Message, message | {"model": model} | ({"state": kept} if kept else {}))

    def _as_sent(self, message: Message, reply: int) -> Json:
        """Give a message as it is sent, after `reply` replies. Reasoning goes only to the model that gave it."""
        sent: Json = {"role": message["role"], "content": message["content"]}
        if "name" in message:
            sent["name"] = self._sent_names.get(message["name"], message["name"])
        is_own = message.get("model") == self.shape["id"]
        if images := message.get("images"):
            parts = [{"type": "image_url", "image_url": {"url": url}} for url in images]
            sent["content"] = [{"type": "text", "text": message["content"]}, *parts]
        if message["role"] == "tool":
            sent["tool_call_id"] = _call_id(message["tool_call_id"], reply, is_own)
        if message["role"] != "assistant":
            return sent
        if calls := message.get("tool_calls"):
            sent["tool_calls"] = [self._call_as_sent(call, reply, is_own) for call in calls]
        sent |= {"content": message["content"] or ""} | (message.get("state", {}) if is_own else {})
        if self._agent._needs_thinking_reasoning_pad():
            sent.setdefault("reasoning_content", " ")
        return sent

    def _call_as_sent(self, call: ToolCall, reply: int, is_own: bool) -> ToolCall:
        """Give a tool call as it is sent, less broken arguments, for which llama.cpp would refuse it all."""
        function = call["function"] | {"arguments": readable(call["function"]["arguments"]) or "{}"}
        function = _renamed(function, self._sent_names)
        sent: ToolCall = {"id": _call_id(call["id"], reply, is_own), "type": "function", "function": function}
        extra = call.get("extra_content") if is_own else _UNSIGNED if self.shape["provider"] == "gemini" else None
        return sent | {"extra_content": extra} if extra else sent


def readable(arguments: str) -> str | None:
    """Give a call's arguments as a JSON object, or None. A line end inside a string is mended, and nothing else is."""
    try:
        value = json.loads(arguments or "{}", strict=False)
    except (ValueError, RecursionError):
        return None
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else None


def for_any_grammar(tools: list[OfferedTool]) -> list[OfferedTool]:
    """Strip the tools of what no model needs, or llama.cpp can make no grammar of. Prime still checks all of it."""
    stripped: list[OfferedTool] = strip_pattern_and_format(json.loads(to_json(tools), object_hook=_trimmed))[0]
    return stripped


def _with_images_apart(message: Message, model: str) -> list[Message]:
    """Move the images of a tool's result into a message after it, since most providers take none in a result."""
    if message["role"] != "tool" or not message.get("images"):
        return [message]
    between: list[Message] = [{"role": "assistant", "content": "I will look."}] if _MISTRALS.search(model) else []
    return [message | {"images": []}, *between, {"role": "user", "content": _SHOWN, "images": message["images"]}]


def _renamed(function: Any, names: dict[str, str]) -> Any:
    return function | {"name": names.get(function["name"], function["name"])}


def _trimmed(node: Json) -> Json:
    return {key: value for key, value in node.items() if not _is_needless(key, value, node)}


def _is_needless(key: str, value: object, node: Json) -> bool:
    """Whether to leave a keyword out of a schema. A parameter that has a keyword's name stays: its value is a dict."""
    if key in ("maxLength", "maxProperties"):  # A refusal names the bound, where a grammar would cut the text short.
        return isinstance(value, int)
    if key in _BOUNDS:
        return isinstance(value, int) and (value > LARGEST_BOUND or (value <= 1 and key != "maxItems"))
    if key == "default":
        return not value and isinstance(node.get("type"), str)
    if key == "nullable":
        return value is True and node.get("default", True) is None
    if key == "minimum":
        return value in (0, 1) and "default" in node
    return key == "additionalProperties" and value is False


def _call_id(id: str, reply: int, is_own: bool) -> str:
    """Give another provider's call a unique id, in the one form that all providers take. Its own ids may repeat."""
    return id if is_own else hashlib.sha256(f"{reply} {id}".encode()).hexdigest()[:9]


def _namespace(value: Json) -> Any:
    return json.loads(to_json(value), object_hook=lambda fields: fields and SimpleNamespace(**fields))


@lru_cache(maxsize=8)
def _agent_for(provider: str, url: str, name: str, api: Api, reasoning: str) -> Any:
    has_profile = get_provider_profile(provider) is not None
    agent = AIAgent(
        provider=CUSTOM if (provider, api) == ("openai-api", "chat") else provider,
        base_url=url,
        model=name,
        api_mode=HERMES_MODES[api],
        reasoning_config=parse_reasoning_effort(reasoning),
        max_tokens=32_000,  # Prime sets the figure. Hermes chooses the field.
        enabled_toolsets=[],
        **QUIET_AGENT,
    )
    # Hermes would ask the network what the model can do. Here the operator's word counts, and the provider's refusal.
    agent._model_supports_vision = lambda: True
    agent._ollama_supports_thinking_cached = lambda: False
    agent._lmstudio_reasoning_options_cached = lambda: [reasoning] if reasoning else []
    if reasoning and has_profile:
        agent._supports_reasoning_extra_body = lambda: True
    return agent
