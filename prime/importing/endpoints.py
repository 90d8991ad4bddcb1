"""Finds the provider, URL and keys that a Hermes home has for one model.

The order is that of Hermes' `runtime_provider`, with one difference: a key never goes to another vendor.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bridges.authority.credentials import origin_of
from bridges.model.catalog import known_providers, look_up
from bridges.model.endpoint import CUSTOM, Listing, is_local
from bridges.model.settings import ModelChoice
from prime.importing.files import read_auth, read_config, read_environment, table, tables
from zoolib.errors import UsageError

Entry = dict[Any, Any]  # A table of config.yaml, which may hold anything.
OPENAI, OPENROUTER = "openai-api", "openrouter"
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PLACEHOLDER = re.compile(r".{0,3}|changeme|your.api.key.*|placeholder|example|dummy|null|none|no-key-required", re.I)
_SUBSCRIPTION_VARIABLES = ("ANTHROPIC_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_LEFT_OVER = ("api_key", "key_env", "api_key_env", "api_mode")  # In `model`, they are not a named provider's.
_SUBSCRIPTION_TOKEN = "sk-ant-oat"


@dataclass(frozen=True)
class Found:
    provider: Listing
    url: str  # Empty for the provider's own.
    keys: list[str] = field(repr=False)
    entry: Entry = field(repr=False)  # The model's table, over that of its named provider.
    ignored_url: bool = False


class HermesHome:
    def __init__(self, place: Path) -> None:
        self.place, self.config = place, read_config(place)
        self._environment, self._auth = read_environment(place), read_auth(place)
        self._known = {listing.provider: listing for listing in known_providers()}
        if self._environment.get("OPENAI_API_KEY", "").startswith("sk-or-"):  # OpenRouter's, under the old name.
            self._environment.setdefault("OPENROUTER_API_KEY", self._environment.pop("OPENAI_API_KEY"))

    def text(self, entry: Entry, *names: str) -> str:
        """Give the first of these keys that is set, with each `${VARIABLE}` filled in."""

        def value_of(match: re.Match[str]) -> str:
            if match[1] not in self._environment:
                raise UsageError(f"config.yaml uses ${{{match[1][:60]}}}; put it in {self.place / '.env'}")
            return self._environment[match[1]]

        return _VARIABLE.sub(value_of, _written(entry, *names)).strip()

    def find(self, entry: Entry, is_fallback: bool) -> Found:
        """Find the provider, URL and keys of one model.

        `entry` is `model`, or a fallback. A fallback's own URL and key go before all others.
        """
        asked = self.text(entry, "provider").lower() or self._environment.get("HERMES_INFERENCE_PROVIDER", "").lower()
        url = _checked(self.text(entry, "base_url", "api_base"))
        if (asked == CUSTOM or asked not in self._known) and (named := self._named(asked or "auto", url)):
            own = {key: value for key, value in entry.items() if value and (is_fallback or key not in _LEFT_OVER)}
            return self._custom(url if is_fallback and url else self._url_in(named), own, named)
        provider = self._automatic(url) if asked in ("", "auto") else self._provider(asked)
        vendor = self._vendor_at(url)
        if provider.provider == OPENAI and url and not vendor and not is_local(url):
            provider = self._known[CUSTOM]  # People write `openai` for whatever speaks its API.
        if provider.provider == CUSTOM:
            url = url or _checked(_written(self._environment, "CUSTOM_BASE_URL", "OPENAI_BASE_URL"))
            if not url:
                raise UsageError("its provider is a custom one, but has no base_url")
            return self._custom(url, entry, self._named("", url))
        is_stale = bool(url) and not _may_serve(provider, url, vendor)
        return self._hosted(provider, "" if is_stale else url, entry, is_stale, is_fallback)

    def why_no_key(self, found: Found) -> str:
        host = urlsplit(found.url or found.provider.provider_url).hostname
        if found.provider.provider == "anthropic" and self._has_claude_subscription():
            return "a Claude subscription's token is no API key; make a key, and put it in .env as ANTHROPIC_API_KEY"
        variable = self.text(found.entry, "key_env", "api_key_env") or next(iter(found.provider.key_variables), "")
        where = f"as {variable} in {self.place / '.env'}" if variable else "as api_key beside its base_url"
        return f"no API key of its own was found for {host}; put it {where}"

    def _provider(self, name: str) -> Listing:
        any_url = "http://localhost"  # Only the provider's proper name is wanted.
        return self._known.get(name) or self._known[look_up(ModelChoice(provider=name[:64], url=any_url)).provider]

    def _automatic(self, url: str) -> Listing:
        """Choose the provider where none is named.

        Hermes would send an OpenAI key to OpenRouter; here it chooses OpenAI.
        """
        vendor = self._vendor_at(url)
        if url and not (vendor and vendor.provider in (OPENROUTER, OPENAI, "anthropic")):
            return self._known[CUSTOM]
        if not url and self._environment.get("CUSTOM_BASE_URL"):
            return self._known[CUSTOM]
        unasked = (OPENROUTER, "copilot", "lmstudio")
        others = [known for name, known in self._known.items() if name not in unasked]
        for known in [*filter(None, [vendor]), self._known[OPENROUTER], *others]:
            if any(self._keys_of(known, "")):
                is_elsewhere = known.provider == OPENAI and not url and "OPENAI_BASE_URL" in self._environment
                return self._known[CUSTOM] if is_elsewhere else known
        if active := self._known.get(_written(dict(self._auth), "active_provider")):
            return active
        return vendor or self._known[CUSTOM if "OPENAI_BASE_URL" in self._environment else OPENROUTER]

    def _named(self, name: str, url: str) -> Entry:
        """Find the entry of `providers` or `custom_providers` with this name or, for no name, with this URL."""
        keyed: list[Entry] = [
            {"id": key} | its for key, its in table(self.config.get("providers")).items() if table(its)
        ]
        for entry in keyed + tables(self.config.get("custom_providers")):
            names = {_slug(entry.get(key)) for key in ("id", "name")} - {""}
            own_url = _written(entry, "base_url", "url", "api", "baseUrl").rstrip("/")
            is_off = str(entry.get("enabled")).lower() in ("false", "0", "no", "off")
            if own_url and not is_off and (_slug(name).removeprefix("custom:") in names if name else own_url == url):
                return entry
        return {}

    def _url_in(self, named: Entry) -> str:
        return _checked(self.text(named, "base_url", "url", "api", "baseUrl"))

    def _custom(self, url: str, entry: Entry, named: Entry) -> Found:
        vendor = self._vendor_at(url)
        pools = [f"custom:{_slug(named.get(key))}" for key in ("name", "id")]
        keys = self._stated_keys(entry, url) or self._stated_keys(named, url)
        keys += [key for pool in pools for key, _ in self._pool(pool, url)]
        keys = keys or (self._keys_of(vendor, url) if vendor else self._named_after(url))
        return Found(self._known[CUSTOM], url, self._fit_for(url, keys), named | entry)

    def _hosted(self, provider: Listing, url: str, entry: Entry, ignored_url: bool, is_fallback: bool) -> Found:
        if provider.signs_in:
            return Found(provider, "", [], entry, ignored_url)
        variable = provider.url_variable or f"{provider.provider.upper()}_BASE_URL"
        url = url or _checked(self._environment.get(variable, "") or self._remembered_url(provider))
        if provider.provider == "lmstudio" and url:
            url = re.sub(r"(/api)?(/v1)?$", "", url, count=1) + "/v1"
        target = url or provider.provider_url
        is_meant = not ignored_url and (
            is_fallback or provider.provider == "azure-foundry" or _written(entry, "base_url")
        )
        stated = self._stated_keys(entry, target) if is_meant else []  # `model.api_key` outlives its provider.
        own = self._keys_of(provider, target)
        keys = (stated or own) if is_fallback else (own or stated)
        return Found(provider, url, self._fit_for(target, keys), entry, ignored_url)

    def _remembered_url(self, provider: Listing) -> str:
        """Give the URL at which Hermes found that the key works, such as Z.AI's coding plan."""
        detected = table(table(self._auth["providers"].get(provider.provider)).get("detected_endpoint"))
        pooled = (url for _, url in self._pool(provider.provider, ""))
        return _written(detected, "base_url") or next(pooled, "")

    def _stated_keys(self, entry: Entry, url: str) -> list[str]:
        variable = self.text(entry, "key_env", "api_key_env", "keyEnv", "apiKeyEnv")
        written = _VARIABLE.sub(lambda match: self._environment.get(match[1], ""), _written(entry, "api_key", "apiKey"))
        return self._fit_for(url, [written.strip(), self._environment.get(variable, "")])[:1]

    def _keys_of(self, provider: Listing, url: str) -> list[str]:
        """Give a provider's keys: the first of its variables that is set, and then its pool."""
        values = [(name, self._environment.get(name, "")) for name in provider.key_variables]
        keys = [key for name, key in values if name not in _SUBSCRIPTION_VARIABLES or key.startswith("sk-ant-api")]
        return _usable(keys)[:1] + [key for key, _ in self._pool(provider.provider, url)]

    def _pool(self, name: str, url: str) -> Iterator[tuple[str, str]]:
        """Yield each API key of a pool that is meant for `url`, with its own URL.

        Hermes copies the others in by itself.
        """
        for entry in tables(self._auth["credential_pool"].get(name)):
            is_copy = _written(entry, "source").startswith(("env:", "config:", "model_config"))
            own_url = _written(entry, "base_url")
            usual = origin_of(self._known[name].provider_url) if name in self._known else None
            fits = not (url and own_url) or origin_of(own_url) in (origin_of(url), usual)
            if entry.get("auth_type", "api_key") == "api_key" and not is_copy and fits:
                yield from ((key, own_url) for key in _usable([_written(entry, "access_token")]))

    def _named_after(self, url: str) -> list[str]:
        """Find the key named after a host, such as GROQ_API_KEY for api.groq.com.

        A known vendor's variable goes by its domain alone.
        """
        label = "" if is_local(url) else _domain(url).partition(".")[0]
        variable = f"{label.upper().replace('-', '_')}_API_KEY"
        is_taken = any(variable in known.key_variables for known in self._known.values())
        return [] if is_taken or len(label) < 4 else [self._environment.get(variable, "")]  # Not `co` of co.uk.

    def _fit_for(self, url: str, keys: list[str]) -> list[str]:
        """Drops each key that .env files under another vendor than the one at `url`, however it was found."""
        vendor = self._vendor_at(url)
        if vendor is None:
            return _usable(keys)
        owners = {
            key: {
                _family(known)
                for known in self._known.values()
                if key in map(self._environment.get, known.key_variables)
            }
            for key in _usable(keys)
        }
        return [key for key, families in owners.items() if not families or _family(vendor) in families]

    def _vendor_at(self, url: str) -> Listing | None:
        hosted = [known for known in self._known.values() if known.provider_url and not is_local(known.provider_url)]
        same = [known for known in hosted if _domain(known.provider_url) == _domain(url)]
        exact = (known for known in same if url.startswith(known.provider_url))
        return next(exact, same[0] if same else None)

    def _has_claude_subscription(self) -> bool:
        has_token = any(value.startswith(_SUBSCRIPTION_TOKEN) for value in self._environment.values())
        has_variable = any(name in self._environment for name in _SUBSCRIPTION_VARIABLES)
        return has_token or has_variable or "anthropic" in self._auth["credential_pool"]


def _may_serve(provider: Listing, url: str, vendor: Listing | None) -> bool:
    """Whether `base_url` is meant for this provider. Often it is left over from an earlier one."""
    if vendor:
        return _family(vendor) == _family(provider)
    if provider.provider == "anthropic":
        return _domain(url) in ("azure.com", "claude.com") or url.removesuffix("/v1").endswith("/anthropic")
    return provider.provider != OPENROUTER and not provider.signs_in


def _checked(url: str) -> str:
    if url and origin_of(url) is None:
        raise UsageError("its base_url is no plain URL; write it like https://api.example.org/v1, with no password")
    return url.rstrip("/")


def _usable(keys: list[str]) -> list[str]:
    real = (key for key in map(str.strip, keys) if not _PLACEHOLDER.fullmatch(key))
    return [key for key in dict.fromkeys(real) if not key.startswith(_SUBSCRIPTION_TOKEN)]


def _written(entry: Entry, *names: str) -> str:
    return next((str(entry[name]) for name in names if entry.get(name) and type(entry[name]) in (str, int, float)), "")


def _slug(name: object) -> str:
    return str(name).strip().lower().replace(" ", "-") if isinstance(name, str | int) else ""


def _family(provider: Listing) -> str:
    """Name a provider's vendor, which is the same for `minimax` and `minimax-cn`."""
    return provider.provider.partition("-")[0]


def _domain(url: str) -> str:
    return ".".join((urlsplit(origin_of(url) or "").hostname or "").split(".")[-2:])
