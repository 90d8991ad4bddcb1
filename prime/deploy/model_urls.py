"""Finds the URLs that Prime dials for models: endpoints, fallbacks, sign-in servers and proxies."""

from collections.abc import Iterator, Mapping

from bridges.authority.credentials import Credentials
from bridges.model.catalog import look_up
from bridges.model.keys import MODEL
from bridges.model.login_flows import FLOWS
from bridges.model.login_tokens import SignIn
from prime.settings.schema import Settings
from zoolib.clock import Clock


def model_urls(settings: Settings, secrets: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields each URL with the setting that needs it. Behind a proxy, only the proxy is dialled."""
    credentials = Credentials(Clock())
    credentials.load(secrets)
    for soul in ["", *settings.fleet]:
        model = settings.model_for(soul) if soul else settings.model
        table = "model" if model == settings.model else f"souls.{soul}.model"
        for place, choice in enumerate(model.chain()):
            setting = f"{table}.fallbacks" if place else table
            if choice.proxy:
                yield choice.proxy, f"{setting}.proxy"
            elif choice.provider or choice.url:
                listing = look_up(choice)
                yield listing.url, setting
                if signed_in := SignIn.behind(credentials.lease(listing.url, soul, MODEL), secrets):
                    yield signed_in.issuer, f"{setting}'s sign-in"
                elif listing.signs_in:
                    yield FLOWS[listing.provider].issuer, f"{setting}'s sign-in"
