"""Works out where a sign-in goes: its provider, its sign-in server, and the endpoint that its tokens are for."""

from collections.abc import Mapping

from pydantic import ValidationError

from bridges.authority.credentials import origin_of, pools_in
from bridges.model.catalog import look_up
from bridges.model.endpoint import is_local
from bridges.model.login_flows import FLOWS, Flow
from bridges.model.login_tokens import secret_name
from bridges.model.settings import ModelChoice
from prime.settings.schema import Settings
from zoolib.errors import UsageError
from zoolib.validation import first_fault


def flow_named(given: str) -> tuple[str, Flow]:
    """Return Hermes' name for a provider, and its sign-in flow."""
    for provider, flow in FLOWS.items():
        if given.strip().lower() in (provider, flow.name):
            return provider, flow
    names = " and ".join(flow.name for flow in FLOWS.values())
    raise UsageError(f"the Zoo signs in to {names}; any other provider takes a key, with `zoo model set --key-stdin`")


def issuer_at(url: str) -> str:
    origin = origin_of(url)
    if origin is None or url.rstrip("/").count("/") != 2 or not (origin.startswith("https:") or is_local(origin)):
        raise UsageError("--sign-in-url: expected a server with no path, such as https://portal.example.org")
    return origin


def last_issuer(secrets: Mapping[str, str], flow: Flow, origin: str) -> str:
    """Return the server of the stored sign-in for this inference host, or else the provider's own."""
    renewing = (each for each in pools_in(secrets) if (each.name, each.cap) == (secret_name(flow), f"renew {origin}"))
    return next((each.origin for each in renewing), flow.issuer)


def endpoint_for(settings: Settings, provider: str, url: str | None, soul: str | None) -> ModelChoice:
    """Return the endpoint that the tokens are for, with the proxy to sign in by.

    If a model of that provider is set, it gives the name, the URL and the proxy, so signing in again needs no option.
    """
    model = settings.model_for(soul) if soul else settings.model
    chains = [model.chain(), *(settings.model_for(other).chain() for other in ([] if soul else settings.fleet))]
    named = (choice for chain in chains for choice in chain if choice.is_set)
    unused = ModelChoice(proxy=model.proxy)
    using = next((choice for choice in named if look_up(choice).provider == provider), unused)
    try:
        return ModelChoice(provider=provider, url=url or using.url, name=using.name, proxy=using.proxy)
    except ValidationError as error:
        raise UsageError(f"--{first_fault(error)}") from None
