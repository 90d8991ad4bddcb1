"""YAML from outside. Importing this is slow, so do it where the first such file is read."""

from typing import Any

import yaml

from identities.errors import ZooError
from identities.text import one_line

MAX_ALIASES = 16  # Each can double the work of reading the text.


def parse_yaml(untrusted: str) -> Any:
    """The caller bounds its size. An error never quotes the line, which may hold a secret."""
    try:
        if sum(isinstance(token, yaml.AliasToken) for token in yaml.scan(untrusted)) <= MAX_ALIASES:
            return yaml.safe_load(untrusted)
    except Exception as error:  # noqa: BLE001 - A wrong tag, as in `!!bool x`, raises whatever its reader trips on.
        mark = getattr(error, "problem_mark", None)
        problem = one_line(getattr(error, "problem", None) or "a value cannot be read")
        raise ZooError(f"not valid YAML{f' in line {mark.line + 1}' if mark else ''}: {problem}") from None
    raise ZooError(f"YAML with more than {MAX_ALIASES} aliases, which is not read; write the values out")
