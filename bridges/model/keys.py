"""Finds a model's keys. They are stored as credentials under its host, so they never go to another."""

from collections.abc import Mapping

from bridges.authority.credentials import Credential, Credentials, origin_of
from zoolib.clock import Clock
from zoolib.errors import UsageError

MODEL = "model"
NO_MODEL = "no model is set. Set one with `zoo model set --provider ID --name NAME --key-stdin`, or `zoo model import`."


def model_credential(url: str, soul: str | None = None) -> Credential:
    if (origin := origin_of(url)) is None:
        raise UsageError("a key cannot be tied to that URL's host; write it like https://api.example.org/v1")
    return Credential(MODEL, origin, MODEL, soul or "")


def key_for(secrets: Mapping[str, str], url: str, soul: str | None) -> str | None:
    credentials = Credentials(Clock())
    credentials.load(secrets)
    return credentials.lease(url, soul or "", MODEL).secret or None
