"""Where each local server departs from plain chat completions. `table.py` names the sources."""

import json
import re
import secrets

from tests.support.providers.api import Refused, event, require
from tests.support.providers.chat import Chat

MOST_REPETITIONS = 1999
ESCAPES_IN_CLASS = set('xuUtrn\\"[]')
ESCAPES = ESCAPES_IN_CLASS | set("^$.()|{}*+?")
TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
UNCONVERTED = (
    "Unable to generate parser for this template. Automatic parser generation failed: JSON schema conversion failed:\n"
)
UNPARSED = "Failed to initialize samplers: failed to parse grammar"


def check_grammar(schema, root):
    """Refuses a schema from which llama.cpp builds no grammar.

    Build 9222 only logs what is `UNPARSED`, and answers with no grammar at all. Later builds refuse it, as this does.
    """
    if not isinstance(schema, dict):
        return
    kinds = schema.get("type", [])
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        require(kind in TYPES, f"{UNCONVERTED}Unrecognized schema: {json.dumps(schema)}")
    if reference := schema.get("$ref"):
        target = root
        for step in reference.split("/")[1:]:
            require(step in target, f"{UNCONVERTED}Error resolving ref {reference}: {step} not in {json.dumps(target)}")
            target = target[step]
    if pattern := schema.get("pattern"):
        require(pattern[0] == "^" and pattern[-1] == "$", f"{UNCONVERTED}Pattern must start with '^' and end with '$'")
        for piece in re.findall(r"\[(?:\\.|[^]])*]|\\.", pattern):
            known = ESCAPES_IN_CLASS if piece.startswith("[") else ESCAPES
            require(set(re.findall(r"\\(.)", piece)) <= known, UNPARSED)
        counts = [int(count) for bounds in re.findall(r"\{(\d*),?(\d*)\}", pattern) for count in bounds if count]
    else:
        counts = [schema.get(bound, 0) for bound in ("minLength", "maxLength", "minItems")]
        counts.append(schema.get("maxItems", 0) + 1)
    require(max(counts, default=0) <= MOST_REPETITIONS, UNPARSED)
    inner = [schema.get("items"), schema.get("additionalProperties")]
    inner += [each for name in ("anyOf", "oneOf", "allOf", "prefixItems") for each in schema.get(name, [])]
    inner += [each for name in ("properties", "$defs") for each in schema.get(name, {}).values()]
    for each in inner:
        check_grammar(each, root)


class Local(Chat):
    """A local server puts the messages through the model's template, and does not mind how the calls pair up."""

    takes_images = False
    cache = None

    def check_tools(self, request):
        for tool in request.body.get("tools") or []:
            parameters = tool["function"].get("parameters")
            check_grammar(parameters, parameters)

    def check_pairs(self, messages):
        pass

    def finish_reason(self, say):
        return "stop" if say.finish == "refusal" else super().finish_reason(say)

    def usage_details(self, usage):
        return {}


class LlamaCpp(Local):
    reasoning_field = "reasoning_content"
    cache, least_cached = "automatic", 1

    def check_model(self, request):
        """It answers to any name."""

    def check_size(self, request):
        require(request.tokens < self.server.window, kind="overflow")

    def room(self, request):
        """A reply that fills the window ends with "length", whatever limit was asked for."""
        return min(request.limit or self.server.window, self.server.window - request.tokens)

    def new_id(self):
        return secrets.token_hex(16)

    def chunk(self, request, delta, finish_reason=None, **more):
        return super().chunk(request, delta | ({"content": None} if "role" in delta else {}), finish_reason, **more)

    def check_pairs(self, messages):
        for call in (call for message in messages for call in message.get("tool_calls") or []):
            try:
                json.loads(call["function"]["arguments"])
            except ValueError as error:
                message = f"Failed to parse tool call arguments as JSON: {error}"
                raise Refused(message, status=500, code="server_error") from None

    def envelope(self, request, choices, **more):
        return super().envelope(request, choices, **more) | {"model": self.server.model}

    def usage_details(self, usage):
        return {"prompt_tokens_details": {"cached_tokens": usage.cached}}


class LMStudio(Local):
    reasoning_field = "reasoning_content"

    def check_model(self, request):
        """The loaded model answers to any name."""

    def failure(self, request, error):
        yield event({"error": {"message": error.message}, "message": error.message}, "error")


class Ollama(Local):
    limit_fields = ("max_tokens",)
    reasoning_field = "reasoning"
    streams_arguments = False

    def check_tools(self, request):
        """It builds no grammar for tools."""

    def check_size(self, request):
        """Drops the oldest messages until the rest fits, and then cuts what is still too long. It tells nobody."""
        self.server.loaded = True
        kept = request.tokens
        for part in request.parts[:-1]:
            if kept > self.server.window and part.role != "system":
                kept -= part.tokens
        request.dropped = request.tokens - min(kept, self.server.window)
