"""TOML that a person wrote."""

import re
import tomllib
import unicodedata
from typing import Any

from identities.errors import ZooError

_PLACE = re.compile(r"line (\d+), column (\d+)")
_FORMS = 'Text goes in straight quotes, like "wiki"; other values are like true, 500_000 and 0.5.'


def parse_toml(untrusted: str) -> dict[str, Any]:
    """The caller bounds its size. An error never quotes the line, which may hold a secret."""
    try:
        return tomllib.loads(untrusted)
    except RecursionError:
        raise ZooError("not valid TOML: it nests too deeply") from None
    except ValueError as error:
        raise ZooError(f"not valid TOML: {error}. {_advice(untrusted, str(error))}") from None


def _advice(text: str, complaint: str) -> str:
    """A no-break space or a curly quote looks right on the screen, so it is named."""
    if place := _PLACE.search(complaint):
        line, column = map(int, place.groups())
        culprit = text.split("\n")[line - 1][column - 1 : column]
        if not culprit.isascii():
            name = unicodedata.name(culprit, "character").lower()
            return f"There is a {name} (U+{ord(culprit):04X}); type plain spaces and straight quotes."
    return _FORMS
