"""Describes a model's endpoint: where it is, which API it speaks, and what it costs."""

import hashlib
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from bridges.authority.credentials import BEARER
from bridges.host.hosts import address_of
from bridges.host.messages import Api, Json, Shape
from bridges.model.prices import Prices

CUSTOM = "custom"  # Hermes' name for a server that it does not know.
CHATGPT = "openai-codex"
HERMES_MODES: dict[Api, str] = {
    "chat": "chat_completions",
    "messages": "anthropic_messages",
    "responses": "codex_responses",
}


@dataclass(frozen=True)
class Listing:
    """What Hermes and the price list know of a model."""

    url: str
    api: Api = "chat"
    provider: str = CUSTOM
    provider_url: str = ""  # The provider's own, which `url` may stand in for.
    hermes_name: str = ""  # The name that Hermes would send for it.
    key_header: str = BEARER
    key_variables: tuple[str, ...] = ()  # Where Hermes looks for this provider's key.
    url_variable: str = ""
    signs_in: bool = False  # It takes a subscription's tokens.
    window: int = 0
    prices: tuple[tuple[Prices, ...], ...] = ()  # For each hour of the day in UTC, by the size of the prompt.


@dataclass(frozen=True)
class Endpoint:
    listing: Listing
    name: str
    max_tokens: int
    stall_seconds: float
    retry_seconds: float = 0
    window: int = 0  # The operator's figure.
    reasoning: str = ""
    extra: Json = field(default_factory=dict)
    proxy: str = ""
    prices: Prices | None = None  # The operator's, which go before the list and the bill.
    setting: str = "model"  # Its table of zoo.toml, for errors to name.

    @property
    def url(self) -> str:
        return self.listing.url

    @property
    def id(self) -> str:
        return hashlib.sha256(f"{self.listing.api} {self.name} {self.url}".encode()).hexdigest()[:12]

    @property
    def is_self_hosted(self) -> bool:
        """Whether it is a server that no list describes, such as llama.cpp, Ollama or LM Studio."""
        if self.listing.provider != CUSTOM:
            return is_local(self.listing.provider_url)
        return self.listing.api == "chat" or is_local(self.url)

    @property
    def is_free(self) -> bool:
        """Whether a call costs nothing more, on a subscription or the operator's own server."""
        return self.listing.provider == CHATGPT or (self.is_self_hosted and is_local(self.url))

    def shape(self, window: int) -> Shape:
        """Describe the model for a soul.

        Hermes knows a provider's rules by its URL, so a relay on this network goes by that of its provider.
        """
        listing = self.listing
        parts = urlsplit(listing.provider_url if listing.provider_url and is_local(self.url) else self.url)
        return {
            "id": self.id,
            "provider": listing.provider,
            "url": parts._replace(query="").geturl(),  # A query may hold a secret.
            "name": self.name,
            "api": listing.api,
            "reasoning": self.reasoning,
            "window": window,
        }

    def listed_prices(self, hour: int, prompt_tokens: int) -> Prices | None:
        tiers = self.listing.prices[hour] if self.listing.prices else ()
        return next((tier for tier in reversed(tiers) if prompt_tokens > tier.above or not tier.above), None)


def is_local(url: str) -> bool:
    """Whether the URL names this machine or a private network."""
    if address := address_of(host := urlsplit(url).hostname or ""):
        return not address.is_global
    return bool(host) and ("." not in host or host.endswith((".local", ".lan", ".internal", ".localhost")))
