"""What every table of zoo.toml has in common."""

import os
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from bridges.host.schedule import Schedule
from zoolib.errors import suggestion
from zoolib.validation import UNKNOWN_KEY


class Table(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                hint = suggestion(key, cls.model_fields)
                raise PydanticCustomError(UNKNOWN_KEY, "no such setting. {hint}", {"key": key, "hint": hint})
        return given


def check_http_url(url: str) -> str:
    parts = urlsplit(url)
    is_one_word = url.isprintable() and " " not in url
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not is_one_word:
        raise ValueError("expected a URL such as https://host/path")
    if parts.username or parts.password:
        raise ValueError("a URL may hold no password; secrets go in by stdin")
    return url


def check_path(path: str) -> str:
    if path.startswith(("$", "%")):
        raise ValueError("variables are not filled in; write the path out, or start it with ~/")
    if path != path.strip() or any(character < " " for character in path):
        raise ValueError(f"{path[:80]!r} has a control character, or a space at one end; write it like /mnt/disk/zoo")
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise ValueError(f"{path[:80]!a} cannot be spelled in this locale; set LANG=C.UTF-8") from None
    return path


def check_schedule(text: str) -> str:
    Schedule.parse(text)
    return text


HttpUrl = Annotated[str, AfterValidator(check_http_url)]
ScheduleText = Annotated[str, AfterValidator(check_schedule)]
