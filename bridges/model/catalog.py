"""Turns a model's settings into its endpoint, with what Hermes and the price list know of it."""

import json
import subprocess
import tempfile
from datetime import UTC, date, datetime
from functools import lru_cache

from pydantic import TypeAdapter

from bridges.model.endpoint import Endpoint, Listing, is_local
from bridges.model.prices import Prices
from bridges.model.settings import ModelChoice
from zoolib.errors import UsageError, ZooError
from zoolib.startup import command_for
from zoolib.text import one_line

LOOKUP_SECONDS = 120
HOSTED_STALL_SECONDS = 300
LOCAL_STALL_SECONDS = 900  # It may have to load the model first, and may send a tool call only when it is whole.
UNLISTED_CACHED_WEIGHT = 0.5  # The most that providers ask for a cached token.


def look_up(model: ModelChoice, key_start: str = "") -> Listing:
    """Find what is known of a model. For a hosted one, the first call of a day blocks for about a second."""
    if not model.provider and model.api in (None, "chat") and is_local(model.url or ""):
        return Listing(model.url or "", hermes_name=model.name or "")
    asked = {"provider": model.provider or "", "url": model.url or "", "name": model.name or "", "api": model.api}
    return _ask_catalog(json.dumps(asked | {"key_start": key_start}), datetime.now(UTC).date())[0]


def known_providers() -> list[Listing]:
    """List every provider, with no model, in the order in which Hermes looks for their keys."""
    return _ask_catalog("{}", datetime.now(UTC).date())


def endpoint_of(model: ModelChoice, listing: Listing, setting: str = "model") -> Endpoint:
    usual_stall = LOCAL_STALL_SECONDS if is_local(listing.url) else HOSTED_STALL_SECONDS
    return Endpoint(
        listing,
        model.name or "",
        model.max_tokens,
        model.stall_seconds or usual_stall,
        model.retry_seconds,
        model.context_tokens,
        model.reasoning,
        model.extra,
        model.proxy,
        _own_prices(model, listing),
        setting,
    )


def _own_prices(model: ModelChoice, listing: Listing) -> Prices | None:
    if not (model.input_price or model.output_price):
        return None
    usual = Prices() if listing.api == "messages" else Prices(cached_weight=UNLISTED_CACHED_WEIGHT)
    listed = listing.prices[0][0] if listing.prices else usual
    cached = model.cached_price / model.input_price if model.cached_price and model.input_price else None
    fresh, output = model.input_price or listed.input, model.output_price or listed.output
    return Prices(fresh, output, cached or listed.cached_weight, listed.written_weight)


@lru_cache(maxsize=256)
def _ask_catalog(question: str, day: date) -> list[Listing]:
    """Ask Hermes' catalog in a subprocess.

    `day` is part of the cache's key, since prices change. The empty home keeps the operator's own Hermes and its keys
    out of the answer.
    """
    try:
        with tempfile.TemporaryDirectory() as home:
            done = subprocess.run(
                command_for("souls.hermes.catalog"),
                input=question,
                env={"HOME": home, "HERMES_HOME": home},
                capture_output=True,
                text=True,
                timeout=LOOKUP_SECONDS,
                check=True,
            )
    except (OSError, subprocess.SubprocessError) as error:
        why = one_line(str(getattr(error, "stderr", None) or error)[-300:])
        raise ZooError(f"the model could not be looked up: {why}. Check the install with `zoo doctor`.") from None
    if "error" in (answer := json.loads(done.stdout)):
        raise UsageError(answer["error"])
    return TypeAdapter(list[Listing]).validate_python(answer)
