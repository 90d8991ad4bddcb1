"""Where each hosted provider departs from plain chat completions. `table.py` names the sources."""

import re
import secrets
from dataclasses import replace
from itertools import islice, pairwise

from tests.support.providers.api import Refused, as_blocks, event, names, pieces, require
from tests.support.providers.chat import FIELDS, Chat, steps

MESSAGE_FIELDS = names("role content name tool_calls tool_call_id")
CALL_FIELDS = names("id type function index")


class OpenAI(Chat):
    fields = FIELDS
    roles = Chat.roles | {"developer"}

    def check(self, request):
        super().check(request)
        body = request.body
        message = "Unsupported parameter: 'max_tokens' is not supported with this model."
        message += " Use 'max_completion_tokens' instead."
        require("max_tokens" not in body, message, code="unsupported_parameter", param="max_tokens")
        message = "Unsupported value: 'temperature' does not support this value. Only the default (1) is supported."
        require(body.get("temperature") in (None, 1), message, code="unsupported_value", param="temperature")
        message = "The 'stream_options' parameter is only allowed when 'stream' is enabled."
        require(body.get("stream") or not body.get("stream_options"), message, param="stream_options")
        is_newest = request.model.startswith("gpt-5.6")
        efforts = names("none low medium high xhigh" if is_newest else "minimal low medium high")
        message = f"Unsupported value: 'reasoning_effort' does not support '{request.effort}' with this model."
        require(request.effort in {None, *efforts}, message, code="unsupported_value", param="reasoning_effort")
        message = f"Function tools with reasoning_effort are not supported for {request.model} in /v1/chat/completions."
        message += " To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        require(not (is_newest and request.tools) or request.effort == "none", message, param="reasoning_effort")
        for part in request.parts:
            require(len(part.id) <= 40, "Invalid tool call id: string too long.", code="string_above_max_length")
            require((part.role, part.kind) != ("tool", "image"), "Image URLs are only allowed for role 'user'.")


class DeepSeek(Chat):
    limit_fields = ("max_tokens",)
    reasoning_field = "reasoning_content"
    takes_images = False
    least_cached = 64
    reply_shares_window = usage_unasked = True
    usage_apart = False
    keep_alive = ": keep-alive\n\n"
    lost = "The `reasoning_content` in the thinking mode must be passed back to the API."

    def thinks(self, request):
        return (request.body.get("thinking") or {}).get("type") != "disabled"

    def check_reasoning(self, request):
        for index, message, _ in steps(request) if self.thinks(request) else ():
            returned, given = message.get("reasoning_content"), self.thoughts.get(message["tool_calls"][0]["id"])
            require(returned == given if given else returned, self.lost.format(index=index))

    def prepare(self, request, say):
        """In thinking mode these models never call a tool without a thought."""
        if say.calls and not say.reasoning:
            say = replace(say, reasoning="A tool will help.")
        return super().prepare(request, say)

    def usage_details(self, usage):
        own = {"prompt_cache_hit_tokens": usage.cached, "prompt_cache_miss_tokens": usage.prompt - usage.cached}
        return super().usage_details(usage) | own


class Kimi(DeepSeek):
    limit_fields = Chat.limit_fields
    takes_images = True
    least_cached = 256
    keep_alive = ""
    lost = "thinking is enabled but reasoning_content is missing in assistant tool call message at index {index}"

    def check(self, request):
        super().check(request)
        body = request.body
        require(body.get("temperature") in (None, 1), "invalid temperature: only 1 is allowed for this model")
        require(not ("thinking" in body and request.effort), "cannot specify both 'thinking' and 'reasoning_effort'")

    def closing(self, request, say):
        """Unasked, the usage comes inside the last choice."""
        usage = {"usage": self.usage(say.usage)} if say.usage else {}
        choice = {"index": 0, "delta": {}, "finish_reason": self.finish_reason(say)}
        yield event(self.envelope(request, [choice | usage]))
        if usage and (request.body.get("stream_options") or {}).get("include_usage"):
            yield event(self.envelope(request, [], **usage))
        yield "data: [DONE]\n\n"

    def usage_details(self, usage):
        return {"cached_tokens": usage.cached} if usage.cached else {}


class Mistral(Chat):
    fields = names(
        "frequency_penalty max_tokens messages metadata model n parallel_tool_calls prediction presence_penalty "
        "prompt_cache_key prompt_mode random_seed reasoning_effort response_format safe_prompt stop stream "
        "stream_options temperature tool_choice tools top_p"
    )
    message_fields, call_fields = MESSAGE_FIELDS | {"prefix"}, CALL_FIELDS
    cache = None
    streams_arguments = usage_apart = False
    usage_unasked = True

    def unknown_field(self, where, name):
        place = ["body", *(int(step) if step.isdigit() else step for step in (where + name).split("."))]
        detail = {"type": "extra_forbidden", "loc": place, "msg": "Extra inputs are not permitted"}
        return Refused({"detail": [detail]}, status=422)

    def check(self, request):
        super().check(request)
        self.check_fields(request.body.get("stream_options") or {}, set(), "stream_options.")
        for part in request.parts:
            message = f"Tool call id was {part.id} but must be a-z, A-Z, 0-9, with a length of 9."
            require(part.kind != "call" or re.fullmatch("[a-zA-Z0-9]{9}", part.id), message)
        roles = [message["role"] for message in request.body["messages"]]
        for before, role in pairwise(roles):
            require(before != "tool" or role in ("tool", "assistant"), f"Unexpected role '{role}' after role 'tool'")
        require(roles[-1] != "assistant", "Expected last role User or Tool for serving but got assistant")

    def new_id(self):
        return secrets.token_hex(5)[:9]

    def whole(self, request, say):
        reply = super().whole(request, say)
        if say.reasoning:
            reply["choices"][0]["message"]["content"] = [self._thinking(say.reasoning), *as_blocks(say.text or None)]
        return reply

    def opening(self, request, say):
        """After reasoning, the first of the text comes as a list too."""
        first = pieces(say.text)[:1] if say.reasoning else []
        yield from super().opening(request, replace(say, text="", calls=[]))
        for piece in first:
            yield self.chunk(request, {"content": as_blocks(piece)})
        rest = replace(say, reasoning="", text=say.text.removeprefix("".join(first)))
        yield from islice(super().opening(request, rest), 2, None)

    def reasoning_deltas(self, say):
        return [{"content": [self._thinking(piece)]} for piece in pieces(say.reasoning)]

    def _thinking(self, text):
        return {"type": "thinking", "thinking": as_blocks(text)}

    def usage_details(self, usage):
        return {"prompt_tokens_details": {"cached_tokens": usage.cached}}


class Groq(Chat):
    fields = (FIELDS | names("include_reasoning reasoning_format search_settings")) - names(
        "audio modalities prediction prompt_cache_key prompt_cache_retention safety_identifier verbosity"
    )
    message_fields, call_fields = MESSAGE_FIELDS | {"reasoning"}, CALL_FIELDS
    roles = OpenAI.roles
    reasoning_field = "reasoning"
    takes_images = streams_arguments = False

    def unknown_field(self, where, name):
        return Refused(f"'{where[:-1]}' : property '{name}' is unsupported".removeprefix("'' : "))

    def check(self, request):
        super().check(request)
        message = "`reasoning_effort` must be one of `low`, `medium`, or `high`"
        require(request.effort in (None, "low", "medium", "high"), message)

    def closing(self, request, say):
        """Unasked, the usage comes only in `x_groq`."""
        own = {"x_groq": {"id": "req_1", "usage": self.usage(say.usage)}} if say.usage else {}
        yield self.chunk(request, {}, self.finish_reason(say), **own)
        yield from islice(super().closing(request, say), 1, None)


class Gemini(Chat):
    fields = names(
        "audio extra_body max_completion_tokens max_tokens messages modalities model n parallel_tool_calls "
        "presence_penalty reasoning_effort response_format service_tier stop stream stream_options temperature "
        "tool_choice tools top_p user web_search_options"
    )
    roles = OpenAI.roles
    streams_arguments = usage_apart = False
    # Google documents these for a call that Gemini did not make.
    placeholders = names("skip_thought_signature_validator context_engineering_is_the_way_to_go")

    def check_model(self, request):
        require(request.model.removeprefix("models/") in self.server.models, kind="unknown_model")

    def unknown_field(self, where, name):
        return Refused(f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.')

    def check_reasoning(self, request):
        for index, message, is_current in steps(request):
            call = message["tool_calls"][0]
            signature = (call.get("extra_content") or {}).get("google", {}).get("thought_signature")
            missing = "Function call is missing a thought_signature in functionCall parts. This is required for tools"
            missing += f" to work correctly. Additional data, function call `default_api:{call['function']['name']}`"
            require(signature or not is_current, f"{missing} , position {index + 1}.")
            is_foreign = signature in self.placeholders and call["id"] not in self.thoughts
            require(not signature or is_foreign or self.is_sealed(signature), "Corrupted thought signature.")

    def call(self, say, call):
        """Of parallel calls, only the first is signed."""
        signed = {"extra_content": {"google": {"thought_signature": self.seal(say.reasoning)}}}
        return super().call(say, call) | (signed if call is say.calls[0] else {})

    def call_deltas(self, say, call, index):
        """A streamed call has no index."""
        return [self.call(say, call) | ({} if call.index is None else {"index": index})]

    def closing(self, request, say):
        """A stream says "stop" even after a call."""
        return super().closing(request, replace(say, calls=[]))

    def usage(self, usage):
        """Thoughts show only in the total."""
        counts = {"prompt_tokens": usage.prompt, "completion_tokens": usage.output, "total_tokens": usage.total}
        return counts | ({"prompt_tokens_details": {"cached_tokens": usage.cached}} if usage.cached else {})


class OpenRouter(Chat):
    """OpenRouter in front of Claude, which signs its reasoning and caches only what is marked."""

    roles = OpenAI.roles
    cache = "marked"
    reply_shares_window = usage_unasked = True
    keep_alive = ": OPENROUTER PROCESSING\n\n"
    # Dollars for a million tokens. They are not the list price, so that a test can tell the bill from an estimate.
    prices = {"input": 4, "cached": 0.4, "written": 5, "completion": 20}

    def read(self, request):
        super().read(request)
        reasoning = request.body.get("reasoning") or {}
        request.effort = "none" if reasoning.get("enabled") is False else reasoning.get("effort", request.effort)

    def check_reasoning(self, request):
        for index, message, is_current in steps(request):
            details = message.get("reasoning_details") or []
            is_owed = is_current and self.thinks(request) and self.thoughts.get(message["tool_calls"][0]["id"])
            require(details or not is_owed, f"messages.{index}.content.0.type: Expected `thinking`, found `tool_use`")
            for detail in details:
                is_signed = detail.get("signature") == self.sign(detail.get("text") or "")
                require(is_signed, f"messages.{index}.content.0: Invalid `signature` in `thinking` block")

    def prepare(self, request, say):
        say = super().prepare(request, say)
        if say.usage and say.usage.cost is None:
            cost = sum(getattr(say.usage, name) * price for name, price in self.prices.items()) / 1e6
            request.usage = replace(say.usage, cost=cost)
            return replace(say, usage=request.usage)
        return say

    def reasoning(self, say):
        details = self._details(text=say.reasoning, signature=self.sign(say.reasoning))
        return {"reasoning": say.reasoning} | details if say.reasoning else {}

    def reasoning_deltas(self, say):
        """The pieces of one detail share an index, and its signature comes last."""
        for piece in pieces(say.reasoning):
            yield {"content": "", "reasoning": piece} | self._details(text=piece)
        if say.reasoning:
            yield {"content": "", "reasoning": None} | self._details(signature=self.sign(say.reasoning))

    def _details(self, **fields):
        return {"reasoning_details": [{"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0} | fields]}

    def failure(self, request, error):
        fault = {"code": error.status, "message": error.message}
        yield self.chunk(request, {"content": ""}, "error", error=fault)

    def usage_details(self, usage):
        prompt = {"cached_tokens": usage.cached, "cache_write_tokens": usage.written}
        return super().usage_details(usage) | {"prompt_tokens_details": prompt, "cost": usage.cost, "is_byok": False}
