"""Chat completions, as the OpenAI SDK's types describe it. `hosted.py` and `local.py` say where providers differ."""

import json
import re

from tests.support.providers.api import CREATED, Api, as_blocks, event, names, pieces, require
from tests.support.providers.script import Part

FIELDS = names(
    "audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens max_tokens messages "
    "metadata modalities model n parallel_tool_calls prediction presence_penalty prompt_cache_key "
    "prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier stop store stream "
    "stream_options temperature tool_choice tools top_logprobs top_p user verbosity web_search_options"
)
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
UNANSWERED = (
    "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'."
)
UNASKED = "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'."


def steps(request):
    """Yields each message that calls tools, with its index and whether it comes after the user's last message."""
    messages = request.body["messages"]
    turn = max((index for index, message in enumerate(messages) if message["role"] == "user"), default=-1)
    for index, message in enumerate(messages):
        if message.get("tool_calls"):
            yield index, message, index > turn


class Chat(Api):
    name, path = "chat", "/chat/completions"
    roles = names("system user assistant tool")
    message_fields = call_fields = None
    limit_fields = ("max_completion_tokens", "max_tokens")
    reasoning_field = None  # Where a reply shows its reasoning.
    takes_images = True
    streams_arguments = True  # Or else each call comes whole.
    usage_unasked = False  # Whether a stream has usage without `stream_options.include_usage`.
    usage_apart = True  # Whether that comes in a chunk of its own, with no choices.
    keep_alive = ""

    def read(self, request):
        body = request.body
        request.limit = next((body[name] for name in self.limit_fields if body.get(name) is not None), None)
        request.effort = body.get("reasoning_effort")
        request.provider_tools = [name for name in ("web_search_options", "plugins") if name in body]
        for tool in body.get("tools") or []:
            if tool["type"] == "function":
                text, name = json.dumps(tool["function"]), tool["function"]["name"]
                request.parts.append(Part("system", "definition", text, name, marked="cache_control" in tool))
            else:
                request.provider_tools.append(tool["type"])
        for message in body["messages"]:
            request.parts += self._parts(message)

    def _parts(self, message):
        role = "system" if message["role"] == "developer" else message["role"]
        blocks, marked = as_blocks(message.get("content")), "cache_control" in message
        if role == "tool":
            text = "".join(block["text"] for block in blocks if block["type"] == "text")
            marked = marked or any("cache_control" in block for block in blocks)
            yield Part(role, "result", text, id=message.get("tool_call_id", ""), marked=marked)
        for block in blocks:
            is_marked = "cache_control" in block or (marked and block is blocks[-1])
            if block["type"] == "image_url":
                yield Part(role, "image", block["image_url"]["url"], marked=is_marked and role != "tool")
            elif block["type"] == "text" and role != "tool":
                yield Part(role, "text", block["text"], marked=is_marked)
        for call in message.get("tool_calls") or []:
            yield Part(role, "call", call["function"]["arguments"], call["function"]["name"], call.get("id", ""))

    def check(self, request):
        body = request.body
        require(body["messages"], "Invalid 'messages': empty array.", code="empty_array", param="messages")
        require(self.takes_images or not request.images, kind="no_images")
        for index, message in enumerate(body["messages"]):
            require(message["role"] in self.roles, f"Invalid value: '{message['role']}'.", code="invalid_value")
            has_content = message.get("content") is not None or message.get("tool_calls")
            require(has_content, "Invalid value for 'content': expected a string, got null.")
            self.check_fields(message, self.message_fields, f"messages.{index}.")
            for number, call in enumerate(message.get("tool_calls") or []):
                self.check_fields(call, self.call_fields, f"messages.{index}.tool_calls.{number}.")
        self.check_tools(request)
        self.check_pairs(body["messages"])
        self.check_reasoning(request)

    def check_tools(self, request):
        offered = [part.name for part in request.parts if part.kind == "definition"]
        for name in offered:
            require(TOOL_NAME.fullmatch(name), f"Invalid function name '{name}': it must match '{TOOL_NAME.pattern}'.")
        require(len(offered) == len(request.tools), "Tool names must be unique.")
        chooses = request.body.get("tool_choice") not in (None, "none")
        require(request.body.get("tools") or not chooses, "'tool_choice' is only allowed when 'tools' are specified.")

    def check_pairs(self, messages):
        waiting = []
        for index, message in enumerate(messages):
            if message["role"] == "tool":
                require(message.get("tool_call_id") in waiting, UNASKED, param=f"messages.[{index}].role")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, UNANSWERED, param="messages")
            require(message.get("tool_calls") != [], f"Invalid 'messages[{index}].tool_calls': empty array.")
            waiting = [call.get("id") for call in message.get("tool_calls") or []]
            require(all(waiting), f"Missing required parameter: 'messages[{index}].tool_calls[0].id'.")
            require(len(set(waiting)) == len(waiting), f"Duplicate value for 'tool_call_id' in message[{index}].")
        require(not waiting, UNANSWERED, param="messages")

    def check_reasoning(self, request):
        """Most providers want none of it back."""

    def whole(self, request, say):
        message = {"role": "assistant", "content": say.text or None} | self.reasoning(say)
        if say.calls:
            message["tool_calls"] = [self.call(say, call) for call in say.calls]
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason(say)}
        usage = {"usage": self.usage(say.usage)} if say.usage else {}
        return self.envelope(request, [choice], object="chat.completion", **usage)

    def opening(self, request, say):
        yield self.keep_alive
        yield self.chunk(request, {"role": "assistant", "content": ""})
        for delta in self.reasoning_deltas(say):
            yield self.chunk(request, delta)
        for piece in pieces(say.text):
            yield self.chunk(request, {"content": piece})
        for position, call in enumerate(say.calls):
            for delta in self.call_deltas(say, call, position if call.index is None else call.index):
                yield self.chunk(request, {"tool_calls": [delta]})

    def closing(self, request, say):
        asked = (request.body.get("stream_options") or {}).get("include_usage")
        usage = {"usage": self.usage(say.usage)} if say.usage and (asked or self.usage_unasked) else {}
        yield self.chunk(request, {}, self.finish_reason(say), **({} if self.usage_apart else usage))
        if usage and self.usage_apart:
            yield event(self.envelope(request, [], **usage))
        yield "data: [DONE]\n\n"

    def failure(self, request, error):
        yield event(error.body)

    def envelope(self, request, choices, **more):
        head = {"id": f"chatcmpl-{id(request):x}", "object": "chat.completion.chunk", "created": CREATED}
        return head | {"model": request.model, "choices": choices} | more

    def chunk(self, request, delta, finish_reason=None, **more):
        return event(self.envelope(request, [{"index": 0, "delta": delta, "finish_reason": finish_reason}], **more))

    def reasoning(self, say):
        return {self.reasoning_field: say.reasoning} if self.reasoning_field and say.reasoning else {}

    def reasoning_deltas(self, say):
        return [{self.reasoning_field: piece} for piece in pieces(say.reasoning) if self.reasoning_field]

    def call(self, say, call):
        named = {"id": call.id} if call.id else {}
        return named | {"type": "function", "function": {"name": call.name, "arguments": call.json}}

    def call_deltas(self, say, call, index):
        whole = {"index": index} | self.call(say, call)
        if not self.streams_arguments:
            return [whole]
        rest = [{"index": index, "function": {"arguments": piece}} for piece in pieces(call.json)]
        return [whole | {"function": {"name": call.name, "arguments": ""}}, *rest]

    def finish_reason(self, say):
        stop = "tool_calls" if say.calls else "stop"
        return {"stop": stop, "length": "length", "refusal": "content_filter"}[say.finish]

    def usage(self, usage):
        counts = {"prompt_tokens": usage.prompt, "completion_tokens": usage.completion, "total_tokens": usage.total}
        return counts | self.usage_details(usage)

    def usage_details(self, usage):
        return {
            "prompt_tokens_details": {"cached_tokens": usage.cached},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        }
