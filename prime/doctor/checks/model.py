"""Checks each model by its endpoint's list of models, which costs no tokens."""

import asyncio
import time
from collections.abc import Mapping

from bridges.authority.credentials import Credentials
from bridges.host.paths import Roots
from bridges.model import window
from bridges.model.apis import DIALECTS
from bridges.model.chain import endpoints_of, key_headers
from bridges.model.endpoint import Endpoint, is_local
from bridges.model.faults import Cause, Fault
from bridges.model.keys import MODEL, NO_MODEL
from bridges.model.login_tokens import SignIn
from bridges.model.upstream import Clients, transport_errors
from prime.doctor.examine import Findings, State
from prime.home.secrets import secret_store
from prime.settings.schema import Settings
from zoolib.clock import Clock
from zoolib.errors import ZooError

_TRY_IT = "`zoo model test` shows whether it works"


def _models(settings: Settings, roots: Roots) -> Findings:
    secrets, credentials = secret_store(roots).read(), Credentials(Clock())
    credentials.load(secrets)
    used = {
        (endpoint.id, credentials.lease(endpoint.url, soul, MODEL)): endpoint
        for soul in settings.fleet
        if settings.model_for(soul).is_set
        for endpoint in endpoints_of(settings, soul)
    }
    if not used:
        yield "warning", NO_MODEL
    for (_, lease), endpoint in used.items():
        if (sign_in := SignIn.behind(lease, secrets)) and sign_in.expires_by(time.time()):  # Only Prime may renew it.
            yield "warning", f"the sign-in to {sign_in.flow.title} is renewed at the next call; {_TRY_IT}"
        else:
            yield asyncio.run(_ask(endpoint, sign_in.headers if sign_in else key_headers(endpoint, lease.secret)))
        if not (endpoint.prices or endpoint.listing.prices or endpoint.listing.signs_in or is_local(endpoint.url)):
            fix = f"set {endpoint.setting}.input_price and output_price"
            yield "warning", f"{endpoint.name} has no known price, so only a bill would count against daily_cost; {fix}"


async def _ask(endpoint: Endpoint, key: Mapping[str, str]) -> tuple[State, str]:
    listing, dialect, url = endpoint.listing, DIALECTS[endpoint.listing.api], endpoint.url.partition("?")[0]
    is_providers_own = url.rstrip("/") == listing.provider_url and not is_local(url)
    if listing.signs_in and not key:
        return "fault", f"{url} needs a sign-in; run `zoo model login {listing.provider}`"
    if is_providers_own and not key:
        return "fault", f"{url} needs a key; set one with `zoo model set --key-stdin`"
    try:
        async with await Clients().to(endpoint.url, endpoint.proxy) as client:
            headers = {**key, **dialect.headers}
            listed = window.entries(await window.fetch(client, dialect.url(endpoint, "/models"), headers))
    except (TimeoutError, *transport_errors()) as error:
        return (
            "fault",
            f"{url} cannot be reached ({error or 'no answer'}); start it, or correct it with `zoo model set`",
        )
    except Fault as fault:
        if fault.cause is Cause.NAME and is_providers_own:
            return "warning", f"{url} lists no models; {_TRY_IT}"
        return "fault", f"{url}: {fault.error(endpoint.name, endpoint.setting)}"
    except ZooError:
        return "fault", f"{url} answers, but not as a model's endpoint does; check {endpoint.setting}.url"
    if listed.keys() & {endpoint.name, f"{endpoint.name}:latest"} or (len(listed) == 1 and is_local(url)):
        return "ok", f"{url} answers"
    return "warning", f"{url} answers, but does not list {endpoint.name}; {_TRY_IT}"


CHECKS = {"model": _models}
