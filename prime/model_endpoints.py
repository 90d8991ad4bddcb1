"""A soul's models as endpoints, and the headers that carry a key to one."""

from bridges.model.endpoint import Endpoint
from prime.model_catalog import endpoint_of, look_up
from prime.settings.schema import Settings


def endpoints_of(settings: Settings, soul: str) -> list[Endpoint]:
    """The soul's model, and then its fallbacks. It may block, as `look_up` does."""
    own = settings.souls[soul].model
    table = f"souls.{soul}.model" if own.provider or own.url or own.name else "model"
    return [
        endpoint_of(model, look_up(model), f"{table}.fallbacks[{place - 1}]" if place else table)
        for place, model in enumerate(settings.model_for(soul).chain())
    ]


def key_headers(endpoint: Endpoint, key: str | None) -> dict[str, str]:
    name, _, value = endpoint.listing.key_header.partition(": ")
    return {name: value.replace("{}", key)} if key else {}
