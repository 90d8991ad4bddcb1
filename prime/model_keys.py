"""Names of model keys in the secret store. A key is filed under its host, so it never goes to another."""

from collections.abc import Mapping
from urllib.parse import urlsplit

NO_MODEL = "no model is set. Set one with `zoo model set --url URL --name NAME --key-stdin`, or `zoo model import`."


def secret_name(url: str, soul: str | None = None) -> str:
    parts = urlsplit(url)
    return f"model {parts.scheme}://{parts.netloc.lower()} {soul or ''}".strip()


def key_for(secrets: Mapping[str, str], url: str, soul: str | None) -> str | None:
    return secrets.get(secret_name(url, soul)) or secrets.get(secret_name(url))
