"""The commands that sign in to a subscription, and out of it."""

from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from prime.cli.commands.model import apply_model, model, soul_option
from prime.cli.decorators import command
from prime.cli.home import initialised, roots_of, soul_named
from prime.cli.output import say, show
from prime.control.client import apply_live
from prime.home.secrets import secret_store
from zoolib.errors import UsageError, ZooError

if TYPE_CHECKING:
    from bridges.model.login_flows import Flow, Tokens


@command("zoo model login nous --name NAME", "zoo model login chatgpt --soul sage", under=model)
@click.argument("provider")
@click.option("--name", help="Also use this model of the provider's.")
@click.option("--url", help="The model's endpoint, if not the provider's own. The tokens go to its host alone.")
@click.option("--sign-in-url", metavar="URL", help="The sign-in server, if not the provider's own.")
@soul_option
def login(
    home: Home, provider: str, name: str | None, url: str | None, sign_in_url: str | None, soul: str | None
) -> None:
    """Sign in to Nous Portal (nous) or ChatGPT (chatgpt), with a code that you enter in any browser."""
    import asyncio

    from bridges.model.catalog import look_up
    from bridges.model.keys import model_credential
    from bridges.model.login_tokens import SignIn
    from prime.cli.model_choice import choose
    from prime.cli.model_login import endpoint_for, flow_named, issuer_at, last_issuer

    provider, flow = flow_named(provider)
    issuer = sign_in_url and issuer_at(sign_in_url)
    settings, soul = initialised(home), soul and soul_named(home, soul)
    endpoint = endpoint_for(settings, provider, url, soul)
    given = {"provider": provider} | ({"url": endpoint.url} if endpoint.url else {})
    changes = {} if name is None else choose(home, settings, given | {"name": name}, None, soul, False).changes
    origin = model_credential(look_up(endpoint).url).origin
    store = secret_store(settings.paths.under(home))
    issuer = issuer or last_issuer(store.read(), flow, origin)
    tokens = asyncio.run(_sign_in(flow, issuer, endpoint.proxy))
    store.update(SignIn(flow, origin, issuer, soul or "", tokens).stored_in)
    apply_model(home, changes, soul)
    show(f"{soul or 'The fleet'} is signed in to {flow.title}{f', and now uses {name}' if name else ''}.")
    if not (name or endpoint.name):
        options = " ".join(f"--{key} {value}" for key, value in (given | {"soul": soul}).items() if value)
        show(f"Choose its model with `zoo model set {options} --name NAME`.")


@command("zoo model logout nous", under=model)
@click.argument("provider")
@soul_option
def logout(home: Home, provider: str, soul: str | None) -> None:
    """Forget the tokens of a sign-in."""
    from bridges.authority.credentials import credential_of
    from bridges.model.login_tokens import secret_name
    from prime.cli.model_login import flow_named

    flow, soul = flow_named(provider)[1], soul and soul_named(home, soul)
    store = secret_store(roots_of(home))
    found = {entry: credential_of(entry) for entry in store.read()}
    holders = {entry: its.soul for entry, its in found.items() if its and its.name == secret_name(flow)}
    own = {entry for entry, holder in holders.items() if holder == (soul or "")}
    others = ", ".join(sorted({holder or "the fleet" for entry, holder in holders.items() if entry not in own}))
    note = f" Signed in there: {others}." if others else ""
    if not own:
        raise UsageError(f"{soul or 'the fleet'} has no sign-in of its own to {flow.title}.{note}")
    store.replace(own.__contains__, {})
    apply_live(home)
    show(f"{soul or 'The fleet'} is signed out of {flow.title}.{note}")


async def _sign_in(flow: "Flow", origin: str, proxy: str) -> "Tokens":
    from bridges.model.login_flows import Issuer
    from bridges.model.upstream import Clients

    def prompt(page: str, code: str) -> None:
        say(f"Open {page} and enter the code {code}. Waiting for that; Ctrl-C gives up.")

    async with await Clients().to(origin, proxy) as client:
        try:
            return await flow.sign_in(Issuer(origin, client), prompt)
        except ZooError as error:
            raise ZooError(f"the sign-in to {flow.title} failed: {error}. Nothing was changed; try again.") from None
