"""A profile's config.yaml and .env, with a record of what was used, so that all the rest can be named."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from prime.importing.files import table
from zoolib.errors import ZooError

# The Zoo blanks every stored secret wherever it appears, so a plain setting such as `docker` must not become one.
_SECRET_NAME = re.compile(
    r"key|token|secret|pass|_pwd|auth|credential|webhook|_hook(_url)?$|nsec|cookie|dsn|(\b|_)pat\b"
)
_LOOKALIKE = re.compile(
    r"author(?!i[sz])|keyword|keyboard|tokeniz|(?<![a-z])max_\w*tokens"
    r"|(key|token|password|auth|credentials?|cookies?)_(path|file|dir|mode|type|method)$"
)
_SECRET_VALUE = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[\w+=-]{32,}|[\w+]+://[^/:]*:[^/@]*@(?s:.*)")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)\}")

Key = tuple[str, ...]


@dataclass
class Config:
    values: dict[Any, Any] = field(default_factory=dict, repr=False)
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    used_variables: set[str] = field(default_factory=set)
    _used: set[Key] = field(default_factory=set)
    _entered: set[Key] = field(default_factory=set)  # The tables of which something was taken.

    def peek(self, *key: str) -> Any:
        found: Any = self.values
        for step in key:
            found = table(found).get(step)
        return found

    def take(self, *key: str) -> Any:
        self._used.add(key)
        self._entered.update(key[:depth] for depth in range(len(key)))
        return self.peek(*key)

    def text(self, *key: str) -> str:
        return self.filled(self.take(*key)).strip()

    def variable(self, name: str) -> str:
        """Take a variable of .env. `hermes config set` puts some into config.yaml instead."""
        self.used_variables.add(name)
        return self.environment.get(name, "").strip() or self.text(name)

    def filled(self, value: object) -> str:
        """Give a plain value as text, with each `${VARIABLE}` filled in."""

        def value_of(match: re.Match[str]) -> str:
            if match[1] not in self.environment:
                raise ZooError(f"it uses ${{{match[1][:60]}}}; put that in .env, and import again")
            self.used_variables.add(match[1])
            return self.environment[match[1]]

        return _VARIABLE.sub(value_of, str(value)) if isinstance(value, str | int | float) else ""

    def unused(self, *within: str) -> Iterator[str]:
        """Name each key that was not taken. A table of which nothing was taken is named as a whole."""
        for key in ((*within, str(name)) for name in table(self.peek(*within))):
            if key in self._used:
                continue
            if isinstance(self.peek(*key), dict) and key in self._entered:
                yield from self.unused(*key)
            else:
                yield ".".join(key)


def is_secret(name: str, value: str) -> bool:
    telling = _LOOKALIKE.sub(" ", name.rpartition(".")[2].lower())
    return bool(_SECRET_NAME.search(telling) or _SECRET_VALUE.fullmatch(value))


def is_off(value: object) -> bool:
    return str(value).strip().lower() in ("false", "0", "no", "off")


def whole_number(value: object) -> int | None:
    """Read a count however it was typed: 30, 30.0 or "30"."""
    found = re.fullmatch(r"([0-9]{1,9})(\.0*)?", str(value).strip()) if isinstance(value, str | int | float) else None
    return int(found[1]) if found else None


def names(value: object) -> list[str]:
    """Give a list of names, where one name alone stands for a list, as in Hermes."""
    items = value if isinstance(value, list) else [value]
    found = (str(item).strip() for item in items if type(item) in (str, int))
    return list(dict.fromkeys(filter(None, found)))
