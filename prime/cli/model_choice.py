"""Checks a model that the operator names, stores its key, and works out the edit of zoo.toml."""

from dataclasses import dataclass

from pydantic import ValidationError

from bridges.authority.credentials import store_pool
from bridges.host.paths import Home
from bridges.model.catalog import look_up
from bridges.model.endpoint import is_local
from bridges.model.keys import key_for, model_credential
from bridges.model.settings import MODEL_KEYS, ModelChoice, ModelSettings
from prime.home.secrets import secret_store
from prime.settings.schema import Settings
from zoolib.errors import UsageError
from zoolib.validation import first_fault

KEY_START_CHARS = 8  # Enough for a prefix such as "sk-kimi-".
_NAMING = ("provider", "url", "api", "name")


@dataclass(frozen=True)
class Choice:
    url: str
    changes: dict[tuple[str, ...], object]  # None unsets a key.
    notes: list[str]


def require_known(given: dict[str, str]) -> None:
    """Refuse a wrong choice, before the operator is asked for its key."""
    look_up(_checked(given))


def choose(
    home: Home, settings: Settings, given: dict[str, str], key: str | None, soul: str | None, is_fallback: bool
) -> Choice:
    model = _checked(given)
    listing = look_up(model)
    if key and listing.provider.startswith("kimi") and not model.url:
        by_key = look_up(model, key[:KEY_START_CHARS])
        given, listing = (given | {"url": by_key.url}, by_key) if by_key.url != listing.url else (given, listing)
    store, notes = secret_store(settings.paths.under(home)), []
    if key:
        store_pool(store, model_credential(listing.url, soul), key)
    elif not (is_local(listing.url) or key_for(store.read(), listing.url, soul)):
        how = f"`zoo model login {listing.provider}`" if listing.signs_in else "--key-stdin"
        notes.append(f"No key is stored for that host. If it needs one, use {how}.")
    table, old = (("souls", soul, "model"), settings.souls[soul].model) if soul else (("model",), settings.model)
    if is_fallback:
        others = [each.model_dump(exclude_unset=True) for each in old.fallbacks if not _is_same(each, model)]
        return Choice(listing.url, {(*table, "fallbacks"): [*others, given]}, notes)
    stale = _stale_keys(old, model)
    if stale:
        notes.append(f"Unset, since they were the last model's: {', '.join(stale)}.")
    named = {key: given.get(key) for key in _NAMING if key in given or key in old.model_fields_set}
    return Choice(listing.url, {(*table, key): value for key, value in (dict.fromkeys(stale) | named).items()}, notes)


def _checked(given: dict[str, str]) -> ModelChoice:
    if not given.keys() & {"provider", "url"}:
        raise UsageError("give --provider, such as openrouter or anthropic, or the endpoint's --url")
    if not given["name"].strip():
        raise UsageError("--name: give the model's name at that endpoint")
    try:
        return ModelChoice.model_validate(given)
    except ValidationError as error:
        raise UsageError(f"--{first_fault(error)}") from None


def _is_same(old: ModelChoice, new: ModelChoice) -> bool:
    return (old.provider, old.url, old.name) == (new.provider, new.url, new.name)


def _stale_keys(old: ModelSettings, new: ModelChoice) -> list[str]:
    """List the keys that belonged to the last model. A price or a window that stayed would be silently wrong."""
    is_moved = (old.provider, old.url) != (new.provider, new.url)
    keys = [] if not old.is_set or _is_same(old, new) else [*MODEL_KEYS, *(["extra"] if is_moved else [])]
    return [key for key in keys if key in old.model_fields_set]
