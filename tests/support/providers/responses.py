"""OpenAI's Responses API, as its SDK's types describe it, and the back end that a ChatGPT subscription reaches."""

import json
from itertools import count

from tests.support.providers.api import CREATED, Api, Refused, as_blocks, event, names, pieces, require
from tests.support.providers.chat import TOOL_NAME
from tests.support.providers.script import Part, Say

ITEM_FIELDS = {
    "message": names("type id role content status phase"),
    "function_call": names("type id call_id name arguments status"),
    "function_call_output": names("type id call_id output status"),
    "reasoning": names("type id summary content encrypted_content status"),
    "item_reference": names("type id"),
}
ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}
STREAM_CODES = {"rate_limit": "rate_limit_exceeded", "overloaded": "server_is_overloaded"}


def _items(body):
    given = body["input"]
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return [{"type": "message"} | item for item in items]


def _parts(item):
    match item["type"]:
        case "message":
            role = "system" if item["role"] == "developer" else item["role"]
            for block in as_blocks(item["content"]):
                if block["type"] == "input_image":
                    yield Part(role, "image", block["image_url"])
                elif "text" in block:
                    yield Part(role, "text", block["text"])
        case "function_call":
            yield Part("assistant", "call", item["arguments"], item["name"], item["call_id"])
        case "function_call_output":
            blocks = as_blocks(item["output"])
            yield from (Part("tool", "image", block["image_url"]) for block in blocks if "image_url" in block)
            yield Part("tool", "result", "".join(block.get("text", "") for block in blocks), id=item["call_id"])


class Responses(Api):
    name, path = "responses", "/responses"
    fields = names(
        "background context_management conversation include input instructions max_output_tokens max_tool_calls "
        "metadata model parallel_tool_calls previous_response_id prompt prompt_cache_key prompt_cache_retention "
        "reasoning safety_identifier service_tier store stream stream_options temperature text tool_choice tools "
        "top_logprobs top_p truncation user"
    )
    repeats_output = True  # Whether a stream's last event holds the output again.

    def __init__(self, server):
        super().__init__(server)
        self.stored = set()  # The ids of the items that the provider keeps.
        self.sequences = {}

    def read(self, request):
        body = request.body
        request.limit = body.get("max_output_tokens")
        request.effort = (body.get("reasoning") or {}).get("effort")
        for index, tool in enumerate(body.get("tools") or []):
            if tool["type"] == "function":
                message = f"Missing required parameter: 'tools[{index}].name'."
                require("name" in tool, message, code="missing_required_parameter")
                request.parts.append(Part("system", "definition", json.dumps(tool), tool["name"]))
            else:
                request.provider_tools.append(tool["type"])
        if body.get("instructions"):
            request.parts.append(Part("system", "text", body["instructions"]))
        request.parts += [part for item in _items(body) for part in _parts(item)]

    def check(self, request):
        body, items = request.body, _items(request.body)
        require(items, "One of 'input' or 'previous_response_id' must be provided.")
        require("temperature" not in body, "Unsupported parameter: 'temperature' is not supported with this model.")
        self.check_fields(body.get("stream_options") or {}, {"include_obfuscation"}, "stream_options.")
        message = f"Unsupported value: '{request.effort}' is not supported with the '{request.model}' model."
        efforts = {None, *names("none low medium high xhigh max")}
        require(request.effort in efforts, message, code="unsupported_value", param="reasoning.effort")
        message = "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
        require(request.limit is None or request.limit >= 16, message, code="integer_below_min_value")
        require(len(body.get("prompt_cache_key") or "") <= 64, "Invalid 'prompt_cache_key': string too long.")
        for name in request.tools:
            require(TOOL_NAME.fullmatch(name), f"Invalid tool name '{name}': it must match '{TOOL_NAME.pattern}'.")
        for index, item in enumerate(items):
            self._check_item(item, f"input[{index}]")
        self._check_pairs(request.parts)
        self._check_reasoning(items)

    def _check_item(self, item, where):
        kind = item["type"]
        require(kind in ITEM_FIELDS, f"Invalid value: '{kind}'.", code="invalid_value", param=f"{where}.type")
        self.check_fields(item, ITEM_FIELDS[kind], f"{where}.")
        prefix = ID_PREFIXES.get(kind, "")
        message = f"Invalid '{where}.id': '{item.get('id')}'. Expected an ID that begins with '{prefix}'."
        require((item.get("id") or prefix).startswith(prefix), message, code="invalid_value")
        require(0 < len(item.get("call_id", "-")) <= 64, f"Invalid '{where}.call_id': expected 1 to 64 characters.")
        require(kind != "reasoning" or "summary" in item, f"Missing required parameter: '{where}.summary'.")
        if kind == "message":
            require(item["role"] in names("system developer user assistant"), f"Invalid value: '{item['role']}'.")
            is_own = item["role"] == "assistant"
            allowed = names("output_text refusal" if is_own else "input_text input_image input_file")
            for block in as_blocks(item["content"], "output_text" if is_own else "input_text"):
                message = f"Invalid value: '{block['type']}'. Supported values are: {sorted(allowed)}."
                require(block["type"] in allowed, message, code="invalid_value", param=f"{where}.content")

    def _check_pairs(self, parts):
        waiting = []
        for part in parts:
            if part.kind == "call":
                require(part.id not in waiting, f"Duplicate function call with call_id {part.id}.", param="input")
                waiting.append(part.id)
            elif part.kind == "result":
                message = f"No tool call found for function call output with call_id {part.id}."
                require(part.id in waiting, message, param="input")
                waiting.remove(part.id)
        require(not waiting, f"No tool output found for function call {', '.join(waiting)}.", param="input")

    def _check_reasoning(self, items):
        turn = max((index for index, item in enumerate(items) if item.get("role") == "user"), default=-1)
        has_reasoned = False
        for index, item in enumerate(items):
            if sealed := item.get("encrypted_content"):
                message = f"The encrypted content for item {item.get('id')} could not be verified."
                require(self.is_sealed(sealed), message, code="invalid_encrypted_content")
            elif item["type"] in ("reasoning", "item_reference"):
                message = f"Item with id '{item.get('id')}' not found."
                message += " Items are not persisted when `store` is set to false."
                require(item.get("id") in self.stored, message, status=404, param="input")
            if item["type"] == "function_call" and index > turn and self.thoughts.get(item["call_id"]):
                message = f"Item '{item['call_id']}' of type 'function_call' was provided without its required"
                require(has_reasoned, f"{message} 'reasoning' item.", param="input")
            is_input = item["type"] == "function_call_output" or item.get("role") == "user"
            has_reasoned = item["type"] in ("reasoning", "item_reference") or (has_reasoned and not is_input)

    def output(self, request, say):
        body, items = request.body, []
        if say.reasoning:
            summary = as_blocks(say.reasoning, "summary_text") if (body.get("reasoning") or {}).get("summary") else []
            items.append({"type": "reasoning", "summary": summary})
            if "reasoning.encrypted_content" in (body.get("include") or []):
                items[-1]["encrypted_content"] = self.seal(say.reasoning)
        if say.text:
            text = {"type": "output_text", "text": say.text, "annotations": [], "logprobs": []}
            content = {"type": "refusal", "refusal": say.text} if say.finish == "refusal" else text
            items.append({"type": "message", "role": "assistant", "status": "completed", "content": [content]})
        for call in say.calls:
            status = "incomplete" if say.finish == "length" and call is say.calls[-1] else "completed"
            named = {"call_id": call.id, "name": call.name, "arguments": call.json}
            items.append({"type": "function_call", "status": status} | named)
        items = [{"id": f"{ID_PREFIXES[item['type']]}_{id(request):x}{n}"} | item for n, item in enumerate(items)]
        if body.get("store") is not False:
            self.stored |= {item["id"] for item in items}
        return items

    def whole(self, request, say):
        """A refusal with words is the model's own, and one without is the content filter's."""
        reason = {"length": "max_output_tokens", "refusal": None if say.text else "content_filter"}.get(say.finish)
        return {
            "id": f"resp_{id(request):x}",
            "object": "response",
            "created_at": CREATED,
            "model": request.model,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "error": None,
            "output": self.output(request, say),
            "parallel_tool_calls": True,
            "tool_choice": request.body.get("tool_choice", "auto"),
            "tools": request.body.get("tools") or [],
            "usage": self._usage(say.usage) if say.usage else None,
        }

    def opening(self, request, say):
        begun = self.whole(request, Say(usage=False)) | {"status": "in_progress"}
        yield self._event(request, "created", response=begun)
        yield self._event(request, "in_progress", response=begun)
        items = self.output(request, say)
        for index, item in enumerate(items):
            events = list(self._item_events(item))
            if say.then != "finish" and item is items[-1]:
                events = [(name, fields) for name, fields in events if not name.endswith(".done")]
            for name, fields in events:
                yield self._event(request, name, output_index=index, **fields)

    def _item_events(self, item):
        at = {"item_id": item["id"]}
        if item["type"] == "function_call":
            yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
            for piece in pieces(item["arguments"]):
                yield "function_call_arguments.delta", at | {"delta": piece}
            yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
        elif item["type"] == "reasoning":
            yield "output_item.added", {"item": {"id": item["id"], "type": "reasoning", "summary": []}}
            for part in item["summary"]:
                where = at | {"summary_index": 0}
                yield from self._part_events(part, "reasoning_summary_part", "reasoning_summary_text", where)
        else:
            yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
            part = item["content"][0]
            yield from self._part_events(part, "content_part", part["type"], at | {"content_index": 0})
        yield "output_item.done", {"item": item}

    def _part_events(self, part, part_name, text_name, at):
        field = "refusal" if "refusal" in part else "text"
        more = {"logprobs": []} if "logprobs" in part else {}
        yield f"{part_name}.added", at | {"part": part | {field: ""}}
        for piece in pieces(part[field]):
            yield f"{text_name}.delta", at | more | {"delta": piece}
        yield f"{text_name}.done", at | more | {field: part[field]}
        yield f"{part_name}.done", at | {"part": part}

    def closing(self, request, say):
        whole = self.whole(request, say) | ({} if self.repeats_output else {"output": []})
        yield self._event(request, whole["status"], response=whole)

    def failure(self, request, error):
        fault = {"code": STREAM_CODES.get(error.kind, error.code), "message": error.message}
        failed = self.whole(request, Say(usage=False)) | {"status": "failed", "error": fault}
        yield self._event(request, "failed", response=failed)

    def _usage(self, usage):
        return {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cached},
            "output_tokens": usage.completion,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.total,
        }

    def _event(self, request, name, /, **fields):
        number = next(self.sequences.setdefault(id(request), count()))
        return event({"type": f"response.{name}", "sequence_number": number} | fields, f"response.{name}")


class ChatGPT(Responses):
    fields = names(
        "include input instructions model parallel_tool_calls prompt_cache_key reasoning service_tier store stream "
        "text tool_choice tools"
    )
    repeats_output = False

    def authenticate(self, headers):
        super().authenticate(headers)
        require(headers["chatgpt-account-id"] == self.server.account, "Unauthorized", status=401)

    def unknown_field(self, where, name):
        return super().unknown_field(where, name) if where else Refused(f"Unsupported parameter: {name}")

    def check(self, request):
        body = request.body
        require(body.get("instructions"), "Instructions are required")
        require(isinstance(body["input"], list), "Input must be a list")
        require(body.get("store") is False, "Store must be set to false")
        require(body.get("stream") is True, "Stream must be set to true")
        require(all(item.get("role") != "system" for item in body["input"]), "System messages are not allowed")
        super().check(request)
