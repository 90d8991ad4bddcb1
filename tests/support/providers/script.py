"""What a test's script says and sees, in the terms of no one API."""

import json
from dataclasses import dataclass, field
from email.message import Message

BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 800


def count_tokens(text):
    return -(-len(text.encode(errors="replace")) // BYTES_PER_TOKEN)


@dataclass
class Usage:
    """The tokens of one call. No token is in two of these counts."""

    input: int = 0
    cached: int = 0
    written: int = 0  # To the cache. A provider that has no such count reports these as input.
    output: int = 0
    reasoning: int = 0
    cost: float | None = None  # In dollars, for a provider that sends its bill.

    @property
    def prompt(self):
        return self.input + self.cached + self.written

    @property
    def completion(self):
        return self.output + self.reasoning

    @property
    def total(self):
        return self.prompt + self.completion


@dataclass
class Call:
    name: str
    arguments: dict | str  # A string goes out as it is, valid JSON or not.
    id: str | None = None  # None for a fresh id, and "" for no id at all.
    index: int | None = None  # Its index in a chat stream, if not its position.

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)  # Each is a `Call` or a (name, arguments) pair.
    reasoning: str = ""
    # True counts the tokens, plays the provider's cache, and cuts the reply at the request's limit. False sends none.
    usage: Usage | bool = True
    finish: str = "stop"  # Or "length", or "refusal".
    # Or "cut" the connection, "end" the body cleanly but early, or "stall" until the client hangs up.
    then: str = "finish"


@dataclass
class Fault:
    """A failure, which each provider writes in its own way. `Provider.faults` lists the kinds that it has."""

    kind: str
    retry_after: int = 1  # The seconds that a "rate_limit" asks for.
    in_stream: bool = False  # Whether it comes inside a 200 reply,
    text: str = ""  # after this much text.


@dataclass
class Raw:
    status: int
    body: str = '{"error": {"message": "scripted"}}'
    headers: dict = field(default_factory=dict)


def use(tool, **arguments):
    return Say(calls=[(tool, arguments)])


@dataclass(frozen=True)
class Part:
    """One piece of a prompt. Two parts are equal when a provider's cache would take one for the other."""

    role: str  # "system", "user", "assistant" or "tool".
    kind: str  # "definition", "text", "image", "reasoning", "call" or "result".
    text: str
    name: str = ""  # Of a definition or a call.
    id: str = ""  # Of a call or a result.
    marked: bool = field(default=False, compare=False)  # Whether it has `cache_control`.

    def __post_init__(self):
        if not all(isinstance(value, str) for value in (self.text, self.name, self.id)):
            raise TypeError(f"expected strings in a {self.kind}")

    @property
    def tokens(self):
        return IMAGE_TOKENS if self.kind == "image" else count_tokens(self.name + self.text)


@dataclass
class Request:
    target: str  # As in the request line: a path, or a whole URL.
    headers: Message
    raw: bytes
    api: str
    body: dict = field(default_factory=dict)
    parts: list = field(default_factory=list)
    limit: int | None = None  # On the reply's tokens.
    effort: str | None = None
    provider_tools: list = field(default_factory=list)  # The tools that the provider was asked to run itself.
    dropped: int = 0  # The tokens that a silent truncation took from the prompt.
    usage: Usage | None = None  # What the whole reply came to.

    @property
    def key(self):
        return self.headers.get("authorization", "").removeprefix("Bearer ") or self.headers.get("x-api-key")

    @property
    def model(self):
        return self.body.get("model")

    @property
    def system(self):
        return "\n\n".join(part.text for part in self.parts if (part.role, part.kind) == ("system", "text"))

    @property
    def last(self):
        return self._said[-1].text

    @property
    def after_tool(self):
        return self._said[-1].kind == "result"

    @property
    def results(self):
        return [part.text for part in self.parts if part.kind == "result"]

    @property
    def tools(self):
        return {part.name for part in self.parts if part.kind == "definition"}

    @property
    def images(self):
        """The URL of each image. An inline one is a `data:` URL in every API."""
        return [part.text for part in self.parts if part.kind == "image"]

    @property
    def tokens(self):
        return sum(part.tokens for part in self.parts)

    @property
    def _said(self):
        return [part for part in self.parts if part.kind in ("text", "result")]

    def is_from(self, soul):
        return f"you are {soul}" in self.system.lower()


@dataclass
class Rejection:
    kind: str  # A kind of fault, or "invalid".
    status: int
    why: str
    request: Request = field(repr=False)
