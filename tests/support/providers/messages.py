"""Anthropic's Messages API, as its SDK's types describe it, and MiniMax's copy of it."""

import json
import re
import secrets
from dataclasses import replace

from tests.support.providers.api import Api, Refused, as_blocks, event, names, pieces, require
from tests.support.providers.script import Part, Usage

BLOCK_FIELDS = {
    "text": names("type text cache_control citations"),
    "image": names("type source cache_control"),
    "document": names("type source cache_control citations context title"),
    "tool_use": names("type id name input cache_control caller"),
    "tool_result": names("type tool_use_id content is_error cache_control"),
    "thinking": names("type thinking signature"),
    "redacted_thinking": names("type data"),
}
TOOL_FIELDS = names(
    "allowed_callers cache_control defer_loading description eager_input_streaming input_examples input_schema name "
    "strict type"
)
IMAGE_TYPES = names("image/jpeg image/png image/gif image/webp")
IDENTIFIER = re.compile(r"[a-zA-Z0-9_-]{1,128}")


def _turns(messages):
    """Joins neighbouring messages of one role, as the API does. Returns (index, role, blocks) for each."""
    turns = []
    for index, message in enumerate(messages):
        if not turns or turns[-1][1] != message["role"]:
            turns.append((index, message["role"], []))
        turns[-1][2].extend(as_blocks(message["content"]))
    return turns


def _parts(role, block):
    marked = "cache_control" in block
    match block["type"]:
        case "text":
            yield Part(role, "text", block["text"], marked=marked)
        case "image":
            source = block["source"]
            url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
            yield Part(role, "image", url, marked=marked)
        case "thinking":
            yield Part(role, "reasoning", block["thinking"])
        case "tool_use":
            yield Part(role, "call", json.dumps(block["input"]), block["name"], block["id"], marked)
        case "tool_result":
            inner = as_blocks(block.get("content"))
            yield from (part for each in inner if each["type"] == "image" for part in _parts("tool", each))
            texts = [each for each in inner if each["type"] == "text"]
            marked = marked or any("cache_control" in each for each in texts)
            yield Part("tool", "result", "".join(each["text"] for each in texts), "", block["tool_use_id"], marked)


class Messages(Api):
    name, path = "messages", "/v1/messages"
    cache = "marked"

    def unknown_field(self, where, name):
        return Refused(f"{where}{name}: Extra inputs are not permitted")

    def read(self, request):
        body = request.body
        request.limit = body.get("max_tokens")
        is_off = (body.get("thinking") or {}).get("type") == "disabled"
        request.effort = "none" if is_off else (body.get("output_config") or {}).get("effort")
        request.provider_tools = ["mcp_servers"] if "mcp_servers" in body else []
        for tool in body.get("tools") or []:
            if tool.get("type") in (None, "custom"):
                text = json.dumps({name: value for name, value in tool.items() if name != "cache_control"})
                request.parts.append(Part("system", "definition", text, tool["name"], marked="cache_control" in tool))
            else:
                request.provider_tools.append(tool["type"])
        for message in [{"role": "system", "content": body.get("system") or []}, *body["messages"]]:
            for block in as_blocks(message["content"]):
                request.parts += _parts(message["role"], block)

    def check(self, request):
        messages = request.body["messages"]
        require(messages, "messages: at least one message is required")
        for index, message in enumerate(messages):
            require(message["role"] in ("user", "assistant"), f'messages: Unexpected role "{message["role"]}".')
            require(message["content"], f"messages.{index}: all messages must have non-empty content")
        turns = _turns(messages)
        self.check_pairs(turns)
        self.check_thinking(request, turns)

    def check_pairs(self, turns):
        waiting, seen = [], set()
        for index, _, blocks in [*turns, (len(turns), "user", [])]:
            answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            for id in answered:
                require(id in waiting, f"messages.{index}: unexpected `tool_use_id` in `tool_result` blocks: {id}.")
                require(answered.count(id) == 1, f"messages.{index}: each tool_use must have a single result.")
            leading = [block.get("tool_use_id") for block in blocks[: len(answered)]]
            lost = ", ".join(id for id in waiting if id not in leading)
            message = "`tool_use` ids were found without `tool_result` blocks immediately after"
            require(not lost, f"messages.{index - 1}: {message}: {lost}.")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for id in waiting:
                require(id not in seen, f"messages.{index}: `tool_use` ids must be unique")
                require(IDENTIFIER.fullmatch(id), f"messages.{index}: tool_use.id should match '^[a-zA-Z0-9_-]+$'")
                seen.add(id)

    def check_thinking(self, request, turns):
        asked = [index for index, role, blocks in turns if role == "user" and blocks[0]["type"] != "tool_result"]
        for index, _, blocks in turns:
            for number, block in enumerate(blocks):
                where = f"messages.{index}.content.{number}"
                if block["type"] == "thinking":
                    is_signed = block.get("signature") == self.sign(block["thinking"])
                    require(is_signed, f"{where}: Invalid `signature` in `thinking` block")
                if block["type"] == "tool_use" and self.thoughts.get(block["id"]) and index > max(asked, default=-1):
                    message = f"messages.{index}.content.0.type: Expected `thinking` or `redacted_thinking`"
                    require(blocks[0]["type"] == "thinking" or not self.thinks(request), message)

    def new_id(self):
        return f"toolu_{secrets.token_hex(12)}"

    def shown_thinking(self, request, say):
        return say.reasoning

    def whole(self, request, say):
        content = []
        if say.reasoning:
            thinking = self.shown_thinking(request, say)
            content.append({"type": "thinking", "thinking": thinking, "signature": self.sign(thinking)})
        content += as_blocks(say.text or None)
        for call in say.calls:
            arguments = {} if isinstance(call.arguments, str) else call.arguments
            content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
        stop = "tool_use" if say.calls else "end_turn"
        return {
            "id": f"msg_{id(request):x}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": content,
            "stop_reason": {"stop": stop, "length": "max_tokens", "refusal": "refusal"}[say.finish],
            "stop_sequence": None,
        } | self._usage(say.usage)

    def opening(self, request, say):
        whole = self.whole(request, say)
        so_far = self._usage(say.usage and self.usage_at_start(say.usage))
        yield self._event("message_start", message=whole | {"content": [], "stop_reason": None} | so_far)
        yield self._event("ping")
        calls = iter(say.calls)
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = [("input_json_delta", "partial_json", piece) for piece in ["", *pieces(next(calls).json)]]
            else:
                kind = block["type"]
                empty = {name: "" for name in block if name != "type"}
                deltas = [(f"{kind}_delta", kind, piece) for piece in pieces(block[kind])]
                deltas += [("signature_delta", "signature", block["signature"])] if kind == "thinking" else []
            yield self._event("content_block_start", index=index, content_block=block | empty)
            for kind, name, piece in deltas:
                yield self._event("content_block_delta", index=index, delta={"type": kind, name: piece})
            if say.then == "finish" or block is not whole["content"][-1]:
                yield self._event("content_block_stop", index=index)

    def closing(self, request, say):
        delta = {"stop_reason": self.whole(request, say)["stop_reason"], "stop_sequence": None}
        yield self._event("message_delta", delta=delta, **self._usage(say.usage))
        yield self._event("message_stop")

    def failure(self, request, error):
        yield event(error.body, "error")

    def usage_at_start(self, usage):
        return replace(usage, output=1, reasoning=0)

    def _usage(self, usage):
        if not usage:
            return {}
        cache = {"cache_creation_input_tokens": usage.written, "cache_read_input_tokens": usage.cached}
        return {"usage": {"input_tokens": usage.input, "output_tokens": usage.completion} | cache}

    def _event(self, name, **fields):
        return event({"type": name} | fields, name)


class Anthropic(Messages):
    """Claude Sonnet 5, which thinks unless told not to, and takes neither a thinking budget nor a temperature."""

    fields = names(
        "cache_control container inference_geo max_tokens messages metadata model output_config service_tier "
        "stop_sequences stream system temperature thinking tool_choice tools top_k top_p"
    )

    def authenticate(self, headers):
        require(headers["x-api-key"] == self.server.key, kind="bad_key")
        require(headers["anthropic-version"], "anthropic-version: header is required")

    def check(self, request):
        body = request.body
        require(request.limit, "max_tokens: Field required")
        for name, default in {"temperature": 1, "top_p": 1, "top_k": None}.items():
            require(body.get(name, default) == default, f"`{name}` is deprecated for this model.")
        thinking = (body.get("thinking") or {}).get("type", "adaptive")
        message = f'"thinking.type.{thinking}" is not supported for this model. Use "thinking.type.adaptive".'
        require(thinking in ("adaptive", "disabled"), message)
        effort = (body.get("output_config") or {}).get("effort", "high")
        require(effort in names("low medium high xhigh max"), f"output_config.effort: '{effort}' is not a level")
        require(isinstance(body.get("tool_choice", {}), dict), "tool_choice: Input should be a valid dictionary")
        self._check_tools(body.get("tools") or [])
        self._check_blocks(as_blocks(body.get("system") or []), "system")
        for index, message in enumerate(body["messages"]):
            self.check_fields(message, {"role", "content"}, f"messages.{index}.")
            self._check_blocks(as_blocks(message["content"]), f"messages.{index}.content")
        super().check(request)
        message = (
            "This model does not support assistant message prefill. The conversation must end with a user message."
        )
        require(body["messages"][-1]["role"] == "user", message)

    def _check_tools(self, tools):
        require(len({tool["name"] for tool in tools}) == len(tools), "tools: Tool names must be unique.")
        for index, tool in enumerate(tools):
            if tool.get("type") in (None, "custom"):
                where, schema = f"tools.{index}.custom.", tool["input_schema"]
                self.check_fields(tool, TOOL_FIELDS, where)
                require(IDENTIFIER.fullmatch(tool["name"]), f"{where}name: String should match '{IDENTIFIER.pattern}'")
                require(schema.get("type") == "object", f"{where}input_schema.type: Input should be 'object'")
                message = f"{where}input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
                require(not schema.keys() & names("oneOf allOf anyOf"), message)

    def _check_blocks(self, blocks, place):
        for number, block in enumerate(blocks):
            kind, where = block["type"], f"{place}.{number}"
            require(kind in BLOCK_FIELDS, f"{where}: Input tag '{kind}' does not match any of the expected tags")
            self.check_fields(block, BLOCK_FIELDS[kind], f"{where}.{kind}.")
            if kind == "text":
                require(block["text"].strip(), f"{where}: text content blocks must contain non-whitespace text")
            elif kind == "tool_use":
                require(isinstance(block["input"], dict), f"{where}.tool_use.input: Input should be a valid dictionary")
            elif kind == "tool_result" and isinstance(block.get("content"), list):
                self._check_blocks(block["content"], f"{where}.tool_result.content")
            elif kind == "image" and block["source"]["type"] == "base64":
                message = f"{where}.image.source.base64.media_type: Input should be one of {sorted(IMAGE_TYPES)}"
                require(block["source"]["media_type"] in IMAGE_TYPES, message)

    def shown_thinking(self, request, say):
        """By default a thinking block has its signature and no text."""
        return say.reasoning if (request.body.get("thinking") or {}).get("display") == "summarized" else ""


class MiniMax(Messages):
    """MiniMax wants its key as a bearer token, ignores unknown fields, and counts tokens only at a stream's end."""

    def usage_at_start(self, usage):
        return Usage()
