"""TOML that a person wrote."""

import re
import tomllib
import unicodedata
from typing import Any

from zoolib.errors import ZooError
from zoolib.text import MAX_DEPTH, fits_64_bits

Toml = dict[str, Any]  # A table as it was written, before any validation.

# tomllib's time and memory grow with the square of a dotted key's steps.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}""")
_PLACE = re.compile(r"line (\d+), column (\d+)")
_FORMS = 'Text goes in straight quotes, like "wiki"; other values are like true, 500_000 and 0.5.'


def parse_toml(untrusted: str) -> Toml:
    """Parse TOML whose size the caller has bounded. An error never quotes the line, which may hold a secret."""
    try:
        if _ENDLESS_KEY.search(untrusted):
            raise RecursionError
        _check(found := tomllib.loads(untrusted), 0)
    except RecursionError:
        raise ZooError(f"not valid TOML: it nests deeper than {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise ZooError(f"not valid TOML: {error}. {_advice(untrusted, str(error))}") from None
    return found


def _check(value: object, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, int) and not fits_64_bits(value):
        raise ValueError("a whole number needs more than 64 bits")
    if isinstance(value, str) and "\0" in value:
        raise ZooError("not usable: it holds \\u0000, which no path, command or address can")
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            _check(item, depth + 1)


def _advice(text: str, complaint: str) -> str:
    """Say how to mend the fault. A no-break space or a curly quote looks right on the screen, so it is named."""
    if re.search("twice|overwrite", complaint):
        return "A table or key may stand only once; move this one's lines up to the first."
    if place := _PLACE.search(complaint):
        line, column = map(int, place.groups())
        culprit = text.split("\n")[line - 1][column - 1 : column]
        if not culprit.isascii():
            name = unicodedata.name(culprit, "character").lower()
            return f"There is a {name} (U+{ord(culprit):04X}); type plain spaces and straight quotes."
    return _FORMS
