"""The arguments of the browser's methods, and the lines that Prime and the driver exchange."""

import re
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from bridges.declare import Arguments
from bridges.host.hosts import MAX_URL_CHARS

MAX_TYPED_CHARS = 100_000
MAX_COOKIE_CHARS = 64 << 10
MAX_REPLY_CHARS = 2 << 20
_MOVES = re.compile(r"(Shift\+)?(Enter|Tab|Escape|Arrow(Up|Down|Left|Right)|Page(Up|Down)|Home|End)")
_KEYS = "Enter Tab Escape Backspace Delete Space Home End PageUp PageDown Shift Control Alt Meta".split()
_KEY_NAMES = {  # By what models write.
    **{key.lower(): key for key in _KEYS},
    **{f"{arrow}{way.lower()}": f"Arrow{way}" for way in ("Up", "Down", "Left", "Right") for arrow in ("", "arrow")},
    "return": "Enter",
    "esc": "Escape",
    "ctrl": "Control",
    "cmd": "Control",
    "del": "Delete",
}


class ForPage(Arguments):
    """A step that may hand the page words of the soul's choosing."""

    page: SkipJsonSchema[str] = Field("", max_length=300, exclude_if=lambda host: not host)  # Set in an approval.

    @property
    def words(self) -> str:
        raise NotImplementedError


class Navigate(Arguments):
    url: str = Field(max_length=MAX_URL_CHARS, description="An http or https URL")


class Snapshot(Arguments):
    full: bool = Field(False, description="All its text, also of a long page")
    offset: int = Field(0, ge=0, description="The character to start at, to read on")


class Click(Arguments):
    ref: str = Field(max_length=40, description="From the latest snapshot, such as @e5")

    @field_validator("ref")
    @classmethod
    def _check_ref(cls, written: str) -> str:
        if not (found := re.fullmatch(r"\[?(?:ref=)?@?((?:f\d+)?e\d+)\]?", written.strip(), re.ASCII)):
            raise ValueError("expected a ref from the snapshot, such as @e5")
        return found[1]


class Type(Click, ForPage):
    text: str = Field(max_length=MAX_TYPED_CHARS, repr=False)

    @property
    def words(self) -> str:
        return self.text


class Scroll(Arguments):
    direction: Literal["up", "down"]


class Press(ForPage):
    key: str = Field(min_length=1, max_length=40, description="Such as Enter, Tab, Escape or ArrowDown")

    @field_validator("key")
    @classmethod
    def _spell_key(cls, written: str) -> str:
        return "+".join(_KEY_NAMES.get(part.lower(), part) for part in written.split("+"))

    @property
    def words(self) -> str:
        return "" if _MOVES.fullmatch(self.key) else self.key


class Screenshot(Arguments):
    annotate: bool = Field(False, description="Label what can be clicked with its ref")


class Console(ForPage):
    clear: bool = Field(False, description="Forget the messages after reading them")
    expression: str = Field("", max_length=MAX_TYPED_CHARS, description="JavaScript to evaluate in the page")

    @property
    def words(self) -> str:
        return self.expression


class Answer(ForPage):
    action: Literal["accept", "dismiss"]
    prompt_text: str | None = Field(None, max_length=MAX_TYPED_CHARS, repr=False, description="To type into a prompt")
    dialog_id: SkipJsonSchema[str | None] = None  # Hermes names one of several. Here only one is ever open.

    @property
    def words(self) -> str:
        return self.prompt_text or ""


class Step(BaseModel):
    """One call, as Prime hands it to the driver."""

    method: str
    arguments: dict[str, Any]
    hosts: list[str]  # What the soul holds now. The driver spares the proxy what that would refuse.
    cookies: str = ""  # To start with.


class Reply(BaseModel):
    """The driver's answer. A page may have taken the driver over, so it is as untrusted as the page."""

    text: str = Field(max_length=MAX_REPLY_CHARS)
    failed: bool = False
    url: str = Field("", max_length=MAX_URL_CHARS)  # Of the page that the next step is for.
    cookies: str = Field("", max_length=MAX_COOKIE_CHARS)  # Only the driver reads them.
