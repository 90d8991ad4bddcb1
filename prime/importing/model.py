"""Turns the model of a Hermes home, and its fallbacks, into the Zoo's settings and keys."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError

from bridges.authority.credentials import store_pool
from bridges.model.catalog import look_up
from bridges.model.endpoint import CUSTOM, HERMES_MODES, is_local
from bridges.model.keys import model_credential
from bridges.model.login_flows import FLOWS
from bridges.model.settings import ENDPOINT_KEYS, MAX_FALLBACKS, MODEL_KEYS, ModelChoice
from identities.secrets import SecretStore
from prime.importing.endpoints import OPENAI, Entry, Found, HermesHome
from prime.importing.files import table, tables
from zoolib.errors import UsageError
from zoolib.text import one_line

_OLD_KEYS = ("provider", "base_url", "api_base", "context_length")  # Older homes have them outside `model`.
CONFIG_KEYS = (*_OLD_KEYS, "providers", "custom_providers", "fallback_providers", "fallback_model")
ENTRY_KEYS = (  # Those of `model` that are read.
    *_OLD_KEYS,
    *"default model name api_key key_env api_key_env api_mode transport max_tokens max_output_tokens".split(),
    *("extra_body", "extra_headers", "default_headers"),
)
_FIXED_API = ("anthropic", "xai", "opencode-zen", "opencode-go", *FLOWS)  # Hermes ignores their `api_mode`.
_EFFORTS = {"false": "none", "disabled": "none", "ultra": "max", "true": ""}


@dataclass
class ImportedModel:
    chain: list[ModelChoice] = field(default_factory=list)  # The model, and then its fallbacks.
    keys: dict[str, list[str]] = field(default_factory=dict, repr=False)  # By origin.
    left: dict[str, str] = field(default_factory=dict)  # What does not carry over, and why.

    @property
    def choice(self) -> ModelChoice:
        return self.chain[0]

    def changes(self) -> dict[str, object]:
        """Give the keys of a `model` table. None clears what held only for the model before."""
        first, *fallbacks = (choice.model_dump(exclude_unset=True) for choice in self.chain)
        return dict.fromkeys([*ENDPOINT_KEYS, *MODEL_KEYS]) | first | ({"fallbacks": fallbacks} if fallbacks else {})

    def store_keys(self, store: SecretStore, soul: str | None) -> None:
        for origin, keys in self.keys.items():
            store_pool(store, model_credential(origin, soul), "\n".join(keys))


def read_model(hermes_home: Path) -> ImportedModel:
    """Read the model and its fallbacks.

    It raises if the model cannot be used; a fallback that cannot is only left out.
    """
    home, imported = HermesHome(hermes_home), ImportedModel()
    config = home.config
    given = table(config.get("model")) or {"default": config.get("model")}
    entry = {key: config.get(key) for key in _OLD_KEYS} | {"model": given.get("name")}
    entry = {key: value for part in (entry, given) for key, value in part.items() if value}
    try:
        _add(imported, home, entry, "model")
    except UsageError as error:
        raise UsageError(f"the model of {hermes_home}: {str(error).rstrip('.')}. Or use `zoo model set`.") from None
    fallbacks = tables(config.get("fallback_providers")) + tables(config.get("fallback_model"))
    for number, fallback in enumerate(fallbacks, 1):
        try:
            _add(imported, home, fallback, f"fallback {number}")
        except UsageError as error:
            imported.left[f"fallback {number}"] = str(error)
    return imported


def _add(imported: ImportedModel, home: HermesHome, entry: Entry, label: str) -> None:
    if len(imported.chain) > MAX_FALLBACKS:
        raise UsageError(f"a model may have {MAX_FALLBACKS} fallbacks")
    found = home.find(entry, is_fallback=bool(imported.chain))
    choice = _address(home, found)
    if any((other.url, other.name) == (choice.url, choice.name) for other in imported.chain):
        return
    if found.keys:
        credential = model_credential(choice.url or "")
        pool = imported.keys.get(credential.origin, []) + found.keys
        credential.entries(pool)  # Refuses a malformed key before anything is stored.
        imported.keys[credential.origin] = pool
    elif found.provider.signs_in:
        advice = f"run `zoo model login {FLOWS[found.provider.provider].name}`"
        imported.left[f"{label}'s sign-in"] = f"a copy of its tokens would sign Hermes out; {advice}"
    elif not is_local(choice.url or ""):
        raise UsageError(home.why_no_key(found))
    if found.ignored_url:
        imported.left[f"{label}'s base_url"] = f"it is not that of {choice.provider}, so the model uses {choice.url}"
    if found.entry.get("extra_headers") or found.entry.get("default_headers"):
        imported.left[f"{label}'s headers"] = "Prime sends no headers but the key"
    for key, value in _options(home, found):
        try:
            choice = _with(choice, key, value)
        except UsageError as error:
            imported.left[f"{label}'s {key}"] = str(error)
    imported.chain.append(choice)


def _address(home: HermesHome, found: Found) -> ModelChoice:
    """Work out the provider, the URL, the API and the name that Hermes would send."""
    provider, name = found.provider.provider, _name(home, found)
    if not name:
        raise UsageError("config.yaml does not name it")
    if provider == OPENAI and not found.url and "/" in (name := name.removeprefix("openai/")):
        raise UsageError(
            f"{name[:60]} is not OpenAI's, and only an OpenAI key was found; add OPENROUTER_API_KEY to .env"
        )
    mode = "" if provider in _FIXED_API else home.text(found.entry, "api_mode", "transport", "apiMode").lower()
    api = next((api for api, its in HERMES_MODES.items() if its == mode), None)
    choice = ModelChoice()
    for key, value in {"provider": provider != CUSTOM and provider, "url": found.url, "name": name, "api": api}.items():
        choice = _with(choice, key, value) if value else choice
    listing = look_up(choice, "sk-kimi-" if found.keys[:1] and found.keys[0].startswith("sk-kimi-") else "")
    return _with(_with(choice, "url", listing.url), "name", name if provider == CUSTOM else listing.hermes_name)


def _name(home: HermesHome, found: Found) -> str:
    return home.text(found.entry, "default", "model", "default_model")


def _options(home: HermesHome, found: Found) -> Iterator[tuple[str, object]]:
    entry, agent = found.entry, table(home.config.get("agent"))
    name = _name(home, found)
    of_model = table(table(entry.get("models")).get(name))
    if window := home.text(entry, "context_length") or home.text(of_model, "context_length"):
        yield "context_tokens", int(window) if window.isdecimal() else window
    if limit := home.text(entry, "max_tokens", "max_output_tokens"):
        yield "max_tokens", int(limit) if limit.isdecimal() else limit
    overrides = table(agent.get("reasoning_overrides"))
    effort = overrides.get(name, overrides.get(name.rpartition("/")[2], agent.get("reasoning_effort")))
    if isinstance(effort, str | bool) and (word := _EFFORTS.get(said := str(effort).strip().lower(), said)):
        yield "reasoning", word
    if extra := entry.get("extra_body"):
        yield "extra", extra


def _with(choice: ModelChoice, key: str, value: Any) -> ModelChoice:
    """Give the choice with one more key. An error names the key and never the value, which may hold a secret."""
    try:
        choice = ModelChoice.model_validate(choice.model_dump(exclude_unset=True) | {key: value})
        tomlkit.item(value)
    except ValidationError as error:
        raise UsageError(f"{key}: {one_line(error.errors()[0]['msg'].removeprefix('Value error, '))}") from None
    except (ValueError, TypeError):
        raise UsageError(f"{key}: zoo.toml cannot hold a null; take it out") from None
    if key == "extra" and "${" in json.dumps(value):
        raise UsageError("extra: a variable may hold a secret, which zoo.toml must not; set model.extra yourself")
    return choice
