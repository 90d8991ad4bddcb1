"""The chat platforms, and what Prime and an adapter say to each other."""

from typing import NamedTuple, TypedDict

from pydantic import BaseModel, Field

EXCHANGE = b"exchange"  # No secret: the pipe says who is asking.
MAX_TEXT_CHARS = 20_000


class Platform(NamedTuple):
    library: str
    secrets: tuple[str, ...] = ("token",)
    account: str = ""  # What the setting `account` holds, if the platform needs it.


PLATFORMS = {
    "discord": Platform("discord"),
    "qq": Platform("aiohttp", ("client_secret",), "the app's ID"),
    "telegram": Platform("telegram"),
    "whatsapp": Platform("aiohttp", ("access_token", "app_secret", "verify_token"), "the phone number's ID"),
}


class AdapterConfig(TypedDict, total=False):
    """All that an adapter's process is told: its platform's settings, and those secrets that the platform has."""

    account: str
    port: int
    url: str | None
    token: str | None
    client_secret: str | None
    access_token: str | None
    app_secret: str | None
    verify_token: str | None


class Heard(BaseModel):
    """A direct message, as an adapter reports it."""

    id: str = Field(min_length=1, max_length=256)
    sender: str = Field(min_length=1, max_length=128)
    chat: str = Field(min_length=1, max_length=128)
    name: str = Field(max_length=128)
    text: str = Field(max_length=MAX_TEXT_CHARS + 100)  # With the note that it was cut.
    written: float = Field(allow_inf_nan=False)


def secret_name(platform: str, secret: str) -> str:
    return f"gateway.{platform}.{secret}"
