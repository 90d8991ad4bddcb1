"""What the three APIs have in common: keys, limits, signatures and the prompt cache."""

import base64
import hmac
import json
import secrets
from dataclasses import replace
from itertools import takewhile

from tests.support.providers.script import BYTES_PER_TOKEN, Call, Usage, count_tokens

CREATED = 1780000000
MOST_MARKS = 4
LOOK_BACK = 20  # How many blocks before a mark Anthropic searches for an earlier one.


class Refused(Exception):
    """The provider will not take a request. A kind other than "invalid" has its wording in the provider's row."""

    def __init__(self, message="", kind="invalid", *, status=None, code=None, param=None):
        self.message, self.kind, self.status, self.code, self.param = message, kind, status, code, param


def require(condition, message="", kind="invalid", **details):
    if not condition:
        raise Refused(message, kind, **details)


def names(text):
    return frozenset(text.split())


def pieces(text, size=12):
    return [text[start : start + size] for start in range(0, len(text), size)]


def event(data, name=None):
    line = f"data: {json.dumps(data, ensure_ascii=False)}\n\n"
    return f"event: {name}\n{line}" if name else line


def as_blocks(content, kind="text"):
    return [{"type": kind, "text": content}] if isinstance(content, str) else content or []


class Api:
    """One provider's way of speaking one API.

    A subclass gives `read` and `check` for a request. For a reply it gives `whole`, or else the events of `opening`
    and then those of `closing` or `failure`.
    """

    name = path = ""
    fields = None  # The fields that a request may have. None ignores unknown ones.
    cache = "automatic"  # Or "marked", or None.
    least_cached = 1024
    reply_shares_window = False  # Whether the prompt and the reply's limit must fit the window together.
    stream_headers = {"content-type": "text/event-stream; charset=utf-8"}

    def __init__(self, server):
        self.server = server
        self.thoughts = {}  # The reasoning that went out with each call id.
        self.cached = []

    def authenticate(self, headers):
        require(self.server.key is None or headers["authorization"] == f"Bearer {self.server.key}", kind="bad_key")

    def admit(self, request):
        self.check_model(request)
        self.check_fields(request.body, self.fields, "")
        self.check(request)
        if self.cache == "marked":
            marks = sum(part.marked for part in request.parts) + ("cache_control" in request.body)
            too_many = f"A maximum of {MOST_MARKS} blocks with cache_control may be provided. Found {marks}."
            require(marks <= MOST_MARKS, too_many)
        self.check_size(request)

    def check_model(self, request):
        require(request.model in self.server.models, kind="unknown_model")

    def check_fields(self, value, allowed, where):
        if allowed is not None and (unknown := sorted(value.keys() - allowed)):
            raise self.unknown_field(where, unknown[0])

    def unknown_field(self, where, name):
        return Refused(f"Unknown parameter: '{where}{name}'.", code="unknown_parameter", param=where + name)

    def check_size(self, request):
        limit = request.limit or 0
        require(self.server.max_reply is None or limit <= self.server.max_reply, kind="reply_limit")
        require(request.tokens + (limit if self.reply_shares_window else 0) <= self.server.window, kind="overflow")

    def sign(self, text):
        """A signature that every stand-in of this provider knows, and no other."""
        return base64.b64encode(hmac.digest(self.server.name.encode(), text.encode(), "sha256")).decode()

    def seal(self, text):
        """An opaque string that holds `text` and its signature."""
        return base64.b64encode((self.sign(text) + text).encode()).decode()

    def is_sealed(self, sealed):
        try:
            return sealed == self.seal(base64.b64decode(sealed).decode()[len(self.sign("")) :])
        except (TypeError, ValueError):
            return False

    def new_id(self):
        return f"call_{secrets.token_hex(12)}"

    def thinks(self, request):
        return request.effort != "none"

    def room(self, request):
        return request.limit

    def prepare(self, request, say):
        """The reply as it goes out: with its call ids and its usage, and no longer than the request allows."""
        calls = [call if isinstance(call, Call) else Call(*call) for call in say.calls]
        calls = [replace(call, id=self.new_id()) if call.id is None else call for call in calls]
        say = replace(say, calls=calls, reasoning=say.reasoning if self.thinks(request) else "")
        if say.usage is True:
            say = _shorten(say, room) if (room := self.room(request)) else say
            output = count_tokens(say.text) + sum(count_tokens(call.json) for call in say.calls)
            cached, written = self._use_cache(request)
            fresh = request.tokens - request.dropped - cached - written
            say = replace(say, usage=Usage(fresh, cached, written, output, count_tokens(say.reasoning)))
        self.thoughts |= {call.id: say.reasoning for call in say.calls if call.id}
        request.usage = say.usage or None
        return say

    def _use_cache(self, request):
        """Returns how many of the prompt's tokens are read from the cache, and how many are written to it."""
        parts = request.parts

        def size(end):
            tokens = sum(part.tokens for part in parts[:end])
            return tokens if tokens >= self.least_cached else 0

        if self.cache == "automatic":
            shared = [takewhile(lambda pair: pair[0] == pair[1], zip(parts, old, strict=False)) for old in self.cached]
            self.cached.append(parts)
            return max((size(len(list(pairs))) for pairs in shared), default=0), 0
        if self.cache == "marked":
            marks = [end for end, part in enumerate(parts, 1) if part.marked]
            marks += [len(parts)] if "cache_control" in request.body else []
            ends = {end for mark in marks for end in range(max(mark - LOOK_BACK, 0), mark + 1)}
            read = max((size(end) for end in ends if parts[:end] in self.cached), default=0)
            self.cached += [parts[:mark] for mark in marks]
            return read, size(max(marks, default=0)) - read
        return 0, 0


def _shorten(say, limit):
    """Spends the limit on the reasoning first, then on the text, and then on the calls."""
    left = limit

    def spend(text):
        nonlocal left
        kept = text.encode()[: left * BYTES_PER_TOKEN].decode(errors="ignore")
        left -= count_tokens(kept)
        return kept

    if sum(map(count_tokens, [say.reasoning, say.text, *(call.json for call in say.calls)])) <= limit:
        return say
    reasoning, text = spend(say.reasoning), spend(say.text)
    calls = [replace(call, arguments=kept) for call in say.calls if (kept := spend(call.json))]
    return replace(say, reasoning=reasoning, text=text, calls=calls, finish="length")
