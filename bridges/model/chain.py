"""Turns a soul's model settings into endpoints, and a key into the headers that carry it."""

from collections.abc import Mapping
from typing import Protocol

from bridges.model.catalog import endpoint_of, look_up
from bridges.model.endpoint import Endpoint
from bridges.model.settings import ModelSettings


class Budget(Protocol):
    @property
    def daily_tokens(self) -> int: ...
    @property
    def daily_cost(self) -> float: ...


class ModelUser(Budget, Protocol):
    @property
    def timeout_seconds(self) -> float: ...
    @property
    def model(self) -> ModelSettings: ...


class ContextLimit(Protocol):
    @property
    def context_tokens(self) -> int: ...


class ModelConfig(Protocol):
    """What this bridge reads of zoo.toml."""

    @property
    def model(self) -> ModelSettings: ...
    @property
    def budget(self) -> Budget: ...
    @property
    def learning(self) -> ContextLimit: ...
    @property
    def souls(self) -> Mapping[str, ModelUser]: ...
    @property
    def fleet(self) -> Mapping[str, ModelUser]: ...
    def model_for(self, soul: str) -> ModelSettings: ...


def endpoints_of(settings: ModelConfig, soul: str) -> list[Endpoint]:
    """Return the soul's model, and then its fallbacks. It may block, as `look_up` does."""
    own = settings.souls[soul].model
    table = f"souls.{soul}.model" if own.provider or own.url or own.name else "model"
    return [
        endpoint_of(model, look_up(model), f"{table}.fallbacks[{place - 1}]" if place else table)
        for place, model in enumerate(settings.model_for(soul).chain())
    ]


def key_headers(endpoint: Endpoint, key: str | None) -> dict[str, str]:
    name, _, value = endpoint.listing.key_header.partition(": ")
    return {name: value.replace("{}", key)} if key else {}
