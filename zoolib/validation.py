"""Translates between pydantic's errors and ours."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from zoolib.errors import ZooError
from zoolib.text import one_line

if TYPE_CHECKING:
    from pydantic import ValidationError

UNKNOWN_KEY = "unknown_key"  # A fault of our own making. Its context has the `key`.
_UNKNOWN = (UNKNOWN_KEY, "extra_forbidden")


def first_fault(error: "ValidationError", *place: str, quoting: bool = False, hints: Mapping[str, str] = {}) -> str:
    """Describe the first fault, like `souls.sage.tier: Input should be a valid integer`.

    Quote only input that can hold no secret. `hints` go by the fault's type. An unknown key comes first, because a
    misspelling is why another is missing.
    """
    fault = min(error.errors(), key=lambda fault: fault["type"] not in _UNKNOWN)
    steps = [*place, *map(str, fault["loc"]), *([fault["ctx"]["key"]] if fault["type"] == UNKNOWN_KEY else [])]
    message = fault["msg"].removeprefix("Value error, ").replace(" after validation", "")
    if quoting and fault["type"] not in (*_UNKNOWN, "value_error", "missing", "too_long", "too_short"):
        message += f", not {one_line(repr(fault['input']), 60)}"
    if hint := hints.get(fault["type"]):
        message += f"; {hint}"
    return f"{one_line('.'.join(steps), 100)}: {message}" if steps else message


@contextmanager
def in_validator() -> Iterator[None]:
    """Turn a `ZooError` into a `ValueError`, the only error that pydantic reports with its place."""
    try:
        yield
    except ZooError as error:
        raise ValueError(str(error)) from None
