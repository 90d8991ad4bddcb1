"""The tokens for one HTTP server. They are stored with the URLs that they may go to."""

import secrets
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError

from bridges.host.private_urls import is_loopback
from zoolib.errors import ZooError

MAX_FIELD_CHARS = 64 << 10


class Tokens(BaseModel, str_max_length=MAX_FIELD_CHARS):
    """What a refresh changes."""

    access: str = Field(repr=False, pattern=r"^[!-~]+$")
    refresh: str = Field("", repr=False)
    expires: float | None = None


class Login(Tokens):
    url: str
    id: str = Field(default_factory=lambda: secrets.token_hex(8))  # The same across refreshes.
    token_url: str = ""
    resource: str = ""
    client_id: str = ""
    client_secret: str = Field("", repr=False)
    is_basic: bool = False  # Whether the client's secret goes in a header.

    @classmethod
    def from_secret(cls, stored: str, url: str) -> "Login | None":
        """Parse a stored login. Returns None if it is damaged, or was made for another URL."""
        try:
            login = cls.model_validate_json(stored)
        except ValidationError:
            return None
        return login if login.url == url else None

    def renewed(self, tokens: Tokens) -> "Login":
        return self.model_copy(update=tokens.model_dump())


def secret_name(server: str) -> str:
    return f"mcp.{server}"


def check_step(url: str, server_url: str) -> None:
    """Refuse an unsafe URL that the server names for a step. Only a server on this machine may name one here."""
    scheme = urlsplit(url).scheme
    if not (scheme in ("http", "https") and is_loopback(server_url) if is_loopback(url) else scheme == "https"):
        raise ZooError(f"it sends the sign-in to {url[:100]}, which is no public https address")
