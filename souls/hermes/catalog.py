"""A program that looks a model up in Hermes' providers and in the price list: JSON in, JSON out.

It runs apart from Prime, which then holds neither of them in its memory, and it is given no key.
"""

import json
import sys
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from agent.anthropic_adapter import _requires_bearer_auth
from agent.gemini_native_adapter import is_native_gemini_base_url
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices
from hermes_cli import auth, models
from hermes_cli.model_normalize import normalize_model_for_provider
from hermes_cli.providers import host_mandated_api_mode
from providers import get_provider_profile

from bridges.authority.credentials import BEARER
from bridges.host.messages import Api
from bridges.model.endpoint import CHATGPT, CUSTOM, HERMES_MODES, Listing, is_local
from bridges.model.prices import Prices
from zoolib.errors import UsageError, suggestion

SIGNS_IN = ("nous", CHATGPT)
_COMMON_NAMES = {"openai": "openai-api", "chatgpt": CHATGPT}


def look_up(provider: str, url: str, name: str, api: Api | None, key_start: str) -> Listing:
    """Look a model up. `key_start` is a key's public prefix, by which Kimi's two services are told apart."""
    known = _providers()
    provider = _proper_name(provider, known) if provider else _serving(url, known)
    listing = known[provider]
    if provider.startswith("kimi"):
        listing = replace(listing, provider_url=auth._resolve_kimi_base_url(key_start, listing.provider_url, ""))
    if not (url := url or listing.provider_url):
        raise UsageError(f"{provider} has no address of its own; give its URL too")
    if is_native_gemini_base_url(url):
        url = f"{url.rstrip('/')}/openai"
    api = api or _api_of(provider, url, name)
    url = models.normalize_opencode_base_url(provider, HERMES_MODES[api], url)
    own_url = listing.provider_url
    if is_native_gemini_base_url(own_url):
        own_url += "/openai"
    known_as = own_url if own_url and is_local(url) else url
    model = None if provider == CHATGPT or is_local(own_url) else _priced(name, known_as)
    hours = (datetime.now(UTC).replace(hour=hour, minute=45) for hour in range(24))
    return replace(
        listing,
        url=url,
        api=api,
        provider_url=own_url,
        hermes_name=normalize_model_for_provider(name, provider),
        key_header="x-api-key: {}" if api == "messages" and not _requires_bearer_auth(known_as) else BEARER,
        window=(model and model.context_window) or 0,
        prices=tuple(_tiers(model.get_prices(hour)) for hour in hours) if model else (),
    )


def _providers() -> dict[str, Listing]:
    """List the providers that Hermes reaches with an API key, and the two that the Zoo signs in to."""
    known = {
        id: Listing(
            url="",
            provider=id,
            provider_url=entry.inference_base_url,
            key_variables=tuple(entry.api_key_env_vars),
            url_variable=entry.base_url_env_var,
            signs_in=id in SIGNS_IN,
        )
        for id, entry in auth.PROVIDER_REGISTRY.items()
        if id == entry.id and (entry.auth_type == "api_key" or id in SIGNS_IN)
    }
    for id in ("openrouter", CUSTOM):
        profile = get_provider_profile(id)
        known[id] = Listing("", provider=id, provider_url=profile.base_url, key_variables=tuple(profile.env_vars))
    return known


def _proper_name(given: str, known: dict[str, Listing]) -> str:
    name = given.strip().lower()
    try:
        name = _COMMON_NAMES.get(name) or (name if name in known or name == "auto" else auth.resolve_provider(name))
    except auth.AuthError:
        hint = suggestion(name, [*known, *_COMMON_NAMES])
        raise UsageError(f"there is no provider {given[:40]!r}. {hint} Any other goes by its URL.") from None
    if name not in known:
        raise UsageError(f"the provider {name} takes no API key, and the Zoo cannot sign in to it; choose another")
    return name


def _serving(url: str, known: dict[str, Listing]) -> str:
    host = urlsplit(url).hostname
    same = [id for id, each in known.items() if urlsplit(each.provider_url).hostname == host and not is_local(url)]
    return next((id for id in same if known[id].provider_url == url.rstrip("/")), same[0] if same else CUSTOM)


def _api_of(provider: str, url: str, name: str) -> Api:
    entry, profile = auth.PROVIDER_REGISTRY.get(provider), get_provider_profile(provider)
    if provider.startswith("opencode"):
        mode = models.opencode_model_api_mode(provider, name)
    elif provider == "copilot":
        mode = models.copilot_model_api_mode(name, catalog=[])
    elif provider == "azure-foundry":
        mode = host_mandated_api_mode(url) or models.azure_foundry_model_api_mode(name)
    elif provider.startswith("minimax") and not is_local(url):  # It has a URL for each API.
        mode = host_mandated_api_mode(url.rstrip("/").removesuffix("/v1"))
    else:
        own = entry and host_mandated_api_mode(entry.inference_base_url)
        mode = host_mandated_api_mode(url.rstrip("/").removesuffix("/v1")) or own or (profile and profile.api_mode)
    return next((api for api, its in HERMES_MODES.items() if its == mode), "chat")


def _priced(name: str, url: str) -> ModelInfo | None:
    """Find a model in the price list: under its provider, else under its maker or OpenRouter as the best guess."""
    for provider, api_url in ((None, url), (None, None), ("openrouter", None)):
        try:
            return get_snapshot().find_provider_model(name, None, provider, api_url)[1]
        except LookupError:
            continue
    return None


def _tiers(listed: ModelPrice) -> tuple[Prices, ...]:
    rates = [getattr(listed, f"{kind}_mtok", None) for kind in ("input", "output", "cache_read", "cache_write")]
    starts = {tier.start for rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers}
    tiers = []
    for start in sorted({0, *starts}):
        fresh, output, cached, written = (_rate_from(start, rate) for rate in rates)
        weights = [(rate or fresh) / fresh for rate in (cached, written)] if fresh else [1, 1]
        tiers.append(Prices(fresh, output, weights[0], weights[1], above=start))
    return tuple(tiers)


def _rate_from(start: int, rate: Any) -> float:
    if isinstance(rate, TieredPrices):
        return float([rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)][-1])
    return float(rate or 0)


def main() -> None:
    try:
        question = json.load(sys.stdin)  # An empty one asks for every provider.
        found = [look_up(**question)] if question else _providers().values()
        json.dump([asdict(listing) for listing in found], sys.stdout)
    except UsageError as error:
        json.dump({"error": str(error)}, sys.stdout)
