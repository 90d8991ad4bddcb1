"""The chat platforms, and what Prime and an adapter say to each other."""

from typing import NamedTuple, TypedDict

from pydantic import BaseModel, Field

from bridges.host.attachments import MAX_BYTES, MAX_FILES
from bridges.ocapn.limits import Limits

MAX_TEXT_CHARS = 20_000
LINK_LIMITS = Limits(message_bytes=MAX_BYTES + (1 << 20))  # Files travel whole, beside a call's JSON.


class Platform(NamedTuple):
    library: str
    secrets: tuple[str, ...] = ("token",)
    account: str = ""  # What the setting `account` holds, if the platform needs it.
    piece_chars: int = 3500  # Of Markdown in one message, which leaves room for what formatting adds.
    file_bytes: int = MAX_BYTES  # Of a file that the bot sends.
    edits: bool = False  # Whether the bot can change a message that it has sent.


PLATFORMS = {
    "discord": Platform("discord", piece_chars=1800, file_bytes=10 << 20, edits=True),
    "qq": Platform("aiohttp", ("client_secret",), "the app's ID"),
    "telegram": Platform("telegram", edits=True),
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
    files: list[str] = Field([], max_length=MAX_FILES)  # Their names. The contents follow as arguments of the call.
    refusal: str = Field("", max_length=1000)  # Why no soul can take this message, if so.
    is_forwarded: bool = False
    may_be_ours: bool = True  # Whether a soul may have written what is forwarded.
    quoted: str = Field("", max_length=MAX_TEXT_CHARS + 100)  # The text of the message that it replies to.
    quoted_files: int = Field(0, ge=0)  # So many of the first `files` are that message's.
    quote_refusal: str = Field("", max_length=1000)  # Why that message's files are missing, if so.
    quotes_another: bool = True  # Whether anyone but the sender may have written that message.


class Sending(TypedDict):
    """One try at sending a message."""

    key: int  # The same in each try.
    chat: str
    text: str  # Markdown, or the name of a file.
    reply_to: str | None
    is_silent: bool
    is_repeat: bool  # An earlier try may have arrived.
    after: int  # The id of the chat's newest message before the first try, or 0 if that is unknown.


class Edit(TypedDict):
    chat: str
    id: str
    text: str


def secret_name(platform: str, secret: str) -> str:
    return f"gateway.{platform}.{secret}"
