"""Reads the files of a Hermes home, without importing Hermes or changing the home."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from dotenv.parser import Binding, parse_stream

from bridges.host.messages import Json
from prime.settings.paths import read
from zoolib.errors import UsageError, ZooError
from zoolib.yaml_text import parse_yaml


class Auth(TypedDict):
    """What is used of auth.json. The values are as Hermes, or a person, wrote them."""

    credential_pool: Json
    providers: Json
    active_provider: object


def read_yaml(file: Path) -> object:
    text = read(file)
    try:
        return parse_yaml(text)
    except ZooError as error:
        raise UsageError(f"{file}: {error}") from None


def read_json(file: Path) -> Json:
    """Read a table, which is empty if there is no such file."""
    try:
        return table(json.loads(read(file).strip() or "{}"))
    except (ValueError, RecursionError):
        raise UsageError(f"{file} is not JSON; mend it") from None


def read_config(hermes_home: Path) -> Json:
    found = read_yaml(file := hermes_home / "config.yaml")
    if not isinstance(found, dict):
        raise UsageError(f"{file} is missing or empty; name a Hermes home, or use `zoo model set`")
    return found


def read_environment(hermes_home: Path) -> dict[str, str]:
    found = {each.key: each.value for each in _bindings(hermes_home)}
    return {name: value for name, value in found.items() if name and value}


def unread_lines(hermes_home: Path) -> Iterator[str]:
    """Name the lines of .env that set nothing, though they are no comment. A quote that is left open takes several."""
    for text, first in (each.original for each in _bindings(hermes_home) if each.error):
        start, end = (first + part.count("\n") for part in (text.removesuffix(text.lstrip()), text.rstrip()))
        yield f"line {start}" if start == end else f"lines {start} to {end}"


def _bindings(hermes_home: Path) -> Iterator[Binding]:
    text = read(file := hermes_home / ".env")
    if re.search(r"(?<![^\S\n])[^\S\n]{500}", text):  # dotenv's time grows with the square of such a run.
        raise UsageError(f"{file} has 500 spaces in a row; remove them")
    return parse_stream(io.StringIO(text))


def read_auth(hermes_home: Path) -> Auth:
    """Reads auth.json. As in Hermes, a profile also has the pools and sign-ins of the home that it lies in."""
    homes = [hermes_home.parents[1], hermes_home] if hermes_home.parent.name == "profiles" else [hermes_home]
    merged = Auth(credential_pool={}, providers={}, active_provider=None)
    for file in (home / "auth.json" for home in homes):
        found = read_json(file)
        for key in ("credential_pool", "providers"):
            merged[key] |= {name: its for name, its in table(found.get(key)).items() if its}
        merged["active_provider"] = found.get("active_provider") or merged["active_provider"]
    return merged


def table(value: object) -> dict[Any, Any]:
    """Give a table of a file, or an empty one where the file has something else."""
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[dict[Any, Any]]:
    """Give the tables of a list, or a single table as a list."""
    return [item for item in (value if isinstance(value, list) else [value]) if item and isinstance(item, dict)]
