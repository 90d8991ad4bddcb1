"""Classifies the failures of a model call: the cause, what Prime does about it, and what the operator is told."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from zoolib.errors import Unavailable, ZooError
from zoolib.text import one_line, parse_json

MAX_SAID_CHARS = 1000
_MESSAGE_FIELDS = ("error", "message", "detail", "loc", "msg", "metadata", "raw")


@dataclass(frozen=True)
class _Handling:
    advice: str  # `{0}` is the model's table in zoo.toml.
    is_transient: bool = False  # It is tried again.
    falls_back: bool = True  # False where the request is at fault, so that no soul can steer itself to another model.


class Cause(Enum):
    UNREACHABLE = _Handling("cannot be reached; start it, or check {0}.url and {0}.proxy", is_transient=True)
    SERVER = _Handling("has a server error; try later, or raise {0}.retry_seconds", is_transient=True)
    RATE = _Handling("is at its rate limit; try later, or raise {0}.retry_seconds", is_transient=True)
    CUT = _Handling("broke off: its stream was cut before the reply was complete", is_transient=True)
    STALL = _Handling("stalled, and the call timed out; raise {0}.stall_seconds")
    KEY = _Handling("refused the key; set a good one with `zoo model set --key-stdin`, or `zoo model login`")
    SIGN_IN = _Handling("needs a new sign-in")
    CREDIT = _Handling("has no credit left; add some at the provider, or set {0}.fallbacks")
    NAME = _Handling("is not known there; check {0}.url, {0}.name and {0}.api")
    GARBAGE = _Handling("sent something that is no reply in its API; check {0}.url and {0}.api")
    DEADLINE = _Handling("had not finished by the run's deadline; raise the soul's timeout_seconds", falls_back=False)
    SILENCE = _Handling("was silent to the run's deadline; if it is slow, raise timeout_seconds", falls_back=False)
    MODERATION = _Handling("declined: the provider's moderation stopped it; reword the request", falls_back=False)
    WINDOW = _Handling("cannot hold the request in its context window; see {0}.context_tokens", falls_back=False)
    REPLY_LIMIT = _Handling("does not allow so long a reply; lower {0}.max_tokens", falls_back=False)
    STATE = _Handling("refused its own earlier reasoning; start a new conversation", falls_back=False)
    IMAGE = _Handling("cannot see images; set {0}.name to a model that can, or describe it in words", falls_back=False)
    REQUEST = _Handling("refused the request; check {0}.provider, {0}.api and {0}.extra", falls_back=False)


class Fault(Exception):
    """One failed try. A status of 0 means that there was none."""

    def __init__(self, cause: Cause, said: str = "", status: int = 0, retry_after: float | None = None) -> None:
        self.message = one_line(_message_in(said), MAX_SAID_CHARS)
        super().__init__(said := one_line(said, MAX_SAID_CHARS))
        self.cause, self.said, self.status_code, self.retry_after = cause, said, status, retry_after

    @property
    def is_outage(self) -> bool:
        """Whether it can pass with nothing done by the operator."""
        return self.cause.value.is_transient or self.cause in (Cause.STALL, Cause.SILENCE)

    def error(self, name: str, setting: str) -> ZooError:
        """Return the error that the operator reads, which names the setting to check."""
        status = f"HTTP {self.status_code}: " if self.status_code else ""
        said = f" ({self.message})" if self.message else ""
        return Unavailable(f"{status}the model {name} {self.cause.value.advice.format(setting)}.{said}")


def _message_in(body: str) -> str:
    """Give what an error's body says to a person: the messages in its JSON, a page's title, or else all of it."""
    try:
        return ": ".join(dict.fromkeys(_messages(parse_json(body)))) or body
    except ZooError:
        title = re.search(r"<title>([^<]+)", body, re.IGNORECASE)
        return title[1] if title else body


def _messages(value: object) -> Iterator[str]:
    match value:
        case str() if value:
            yield _message_in(value)  # A router quotes its provider's body.
        case list():
            for item in value:
                yield from _messages(item)
        case dict():
            yield from _messages([value.get(field) for field in _MESSAGE_FIELDS])


# Hermes' classifier goes by the status first, and these hide behind the status of another cause.
_WORDINGS = (
    (Cause.IMAGE, r"image input|not support (images|vision)|variant .image_url|image_url is only supported"),
    (Cause.IMAGE, r"messages\[\d+\].content must be a string|not a multimodal model"),
    (Cause.MODERATION, r"moderation|was flagged|content.?(filter|exists risk)"),
    (Cause.CREDIT, r"insufficient.(quota|balance)|usage_limit_reached|(spend|available) (limit|credits)|depleted"),
    (Cause.SERVER, r"tool_use_failed"),
    (Cause.KEY, r"api key not valid"),
    (Cause.NAME, r"model not exist|not a valid model|model is not supported"),
    (Cause.WINDOW, r"context_length_exceeded|request too large for|tokens \+ .?max_new_tokens"),
)
_BY_STATUS = {405: Cause.NAME, 407: Cause.UNREACHABLE}  # A wrong path, and a proxy that wants a password.
_LIMIT_FIELD = re.compile(r"max.(completion.|output.)?tokens")
_TOO_LARGE = re.compile(r"too large|maximum|range|less than|at most|exceeds|between|[<>]")
_OF_THE_PROMPT = re.compile(r"context.(length|size|limit)|prompt")
_HERMES_REASONS = {
    Cause.KEY: "auth auth_permanent",
    Cause.CREDIT: "billing",
    Cause.RATE: "rate_limit upstream_rate_limit",
    Cause.SERVER: "overloaded server_error timeout unknown",
    Cause.WINDOW: "context_overflow payload_too_large",
    Cause.NAME: "model_not_found",
    Cause.MODERATION: "content_policy_blocked",
    Cause.STATE: "thinking_signature invalid_encrypted_content",
}


def refusal(said: str, status: int = 0, retry_after: float | None = None) -> Fault:
    """Classify a provider's error, whether it is a response's body or an event in a stream."""
    fault = Fault(Cause.REQUEST, said, status, retry_after)
    fault.cause = _cause_of(fault)
    return fault


def _cause_of(fault: Fault) -> Cause:
    from agent.error_classifier import classify_api_error  # Pure code, which only a failure needs.

    said, status = fault.said.lower(), fault.status_code
    if cause := next((cause for cause, wording in _WORDINGS if re.search(wording, said)), None):
        return cause
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if not status and re.search("rate.?limit", said):  # Hermes takes a bare "limit exceeded" for a spent account.
        return Cause.RATE
    names_limit = status in (400, 422) and _LIMIT_FIELD.search(said) and not _OF_THE_PROMPT.search(said)
    if names_limit:
        return Cause.REPLY_LIMIT if _TOO_LARGE.search(said) else Cause.REQUEST
    reason = classify_api_error(fault if status else Exception(said)).reason.value
    cause = next((cause for cause, reasons in _HERMES_REASONS.items() if reason in reasons.split()), Cause.REQUEST)
    return Cause.NAME if cause is Cause.SERVER and 300 <= status < 408 else cause


def numbers_in(fault: Fault) -> list[int]:
    """Return the counts of tokens that an error may state. Dates and ids in a model's name are left out."""
    return [int(digits.replace(",", "")) for digits in re.findall(r"(?<![\w.-])\d[\d,]{2,8}\d(?![\w-])", fault.said)]
