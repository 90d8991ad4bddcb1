"""Declares `[model]`: which model answers, and its fallbacks."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from bridges.host.messages import Api, Json
from bridges.host.outer_proxy import is_this_machine
from bridges.host.table import HttpUrl, Table
from zoolib.errors import ZooError
from zoolib.text import check_plain

MAX_FALLBACKS = 4
ENDPOINT_KEYS = ("provider", "url", "api", "extra")  # What is true of one endpoint, and of no other.
MODEL_KEYS = ("context_tokens", "input_price", "cached_price", "output_price")  # And of one model there.
_FIXED_FIELDS = "model messages input system instructions tools stream n".split()
_LIMIT_FIELDS = "max_tokens max_completion_tokens max_output_tokens".split()


def _check_proxy(url: str) -> str:
    parts = urlsplit(url)
    if url and (parts.scheme not in ("http", "https", "socks", "socks5", "socks5h") or not parts.hostname):
        raise ValueError("expected a proxy such as http://127.0.0.1:3128 or socks5://127.0.0.1:9050")
    if parts.password or parts.port == 0:
        raise ValueError("a proxy here has a port and no password; put one that needs it in HTTPS_PROXY")
    return url


def _check_extra(fields: Json) -> Json:
    try:
        check_plain(fields)
    except ZooError as error:
        raise ValueError(f"{error}; put it in quotes") from None
    for name in fields:
        if name in _FIXED_FIELDS or name in _LIMIT_FIELDS:
            raise ValueError(f"Prime sets {name!r} itself; " + ("use max_tokens" if "max" in name else "take it out"))
    return fields


class ModelChoice(Table):
    provider: str | None = Field(None, min_length=1, max_length=64)
    url: HttpUrl | None = None
    name: str | None = Field(None, max_length=200)
    api: Api | None = None
    context_tokens: int = Field(0, ge=0)
    max_tokens: int = Field(32_000, ge=16, le=1_000_000)
    reasoning: Literal["", "none", "minimal", "low", "medium", "high", "xhigh", "max"] = ""
    extra: Annotated[Json, AfterValidator(_check_extra)] = {}
    proxy: Annotated[str, AfterValidator(_check_proxy)] = ""
    stall_seconds: float = Field(0, ge=0)
    retry_seconds: float = Field(20, ge=0, le=3600)
    input_price: float = Field(0, ge=0)  # Dollars for a million tokens.
    cached_price: float = Field(0, ge=0)
    output_price: float = Field(0, ge=0)

    @property
    def is_set(self) -> bool:
        return bool((self.provider or self.url) and self.name)


class ModelSettings(ModelChoice):
    fallbacks: list[ModelChoice] = Field([], max_length=MAX_FALLBACKS)

    @model_validator(mode="after")
    def _fallbacks_are_whole(self) -> Self:
        if not all(fallback.is_set for fallback in self.fallbacks):
            raise ValueError("each of the fallbacks needs a name, and a provider or a url")
        return self

    def under(self, own: "ModelSettings") -> "ModelSettings":
        """Lay a soul's own keys over the fleet's. A soul with its own endpoint sends nothing to the fleet's."""
        given = {key: getattr(own, key) for key in own.model_fields_set}
        dropped = [*ENDPOINT_KEYS, "fallbacks"] if own.provider or own.url else []
        if dropped or own.name:
            dropped += MODEL_KEYS
        return self.model_copy(update={key: getattr(own, key) for key in dropped} | given)

    def chain(self) -> list[ModelChoice]:
        """Return this model, and then its fallbacks.

        They inherit its reply limit and timeouts, and its proxy unless they are on this machine.
        """
        chain: list[ModelChoice] = [self]
        for fallback in self.fallbacks:
            keys = ["max_tokens", "stall_seconds", "retry_seconds"]
            if not is_this_machine(fallback.url or ""):
                keys.append("proxy")
            inherited = {key: getattr(self, key) for key in keys if key not in fallback.model_fields_set}
            chain.append(fallback.model_copy(update=inherited))
        return chain
