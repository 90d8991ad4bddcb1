"""Reads the TOML of a settings file, and its `[paths]`, with nothing slow imported."""

import json
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

from identities.errors import UsageError, ZooError
from identities.text import decode
from identities.toml_text import parse_toml
from prime.home import Home, Roots

MAX_FILE_BYTES = 1 << 20


def read(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            data = opened.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ZooError(f"it may have {MAX_FILE_BYTES:,} bytes")
        return decode(data)
    except FileNotFoundError:
        return ""
    except (OSError, ZooError) as error:
        raise UsageError(f"{file}: {error}") from None


def parse(text: str, file: Path) -> dict[str, Any]:
    try:
        found = parse_toml(text)
    except ZooError as error:
        raise UsageError(f"{file} is {error}") from None
    if isinstance(paths := found.get("paths"), dict):  # The folders' own names have hyphens.
        found["paths"] = {key.replace("-", "_"): value for key, value in paths.items()}
    return found


def roots_under(home: Home, moved: dict[str, Any]) -> Roots:
    places = {field.name: moved.get(field.name, field.name.replace("_", "-")) for field in fields(Roots)}
    return Roots(**{name: home.root / os.path.expanduser(str(place)) for name, place in places.items()})


def quick_roots(home: Home) -> Roots:
    """While zoo.toml is broken, the roots that Prime last used: that is just when the logs are wanted."""
    try:
        moved = parse(read(home.settings_file), home.settings_file).get("paths")
    except UsageError:
        if not home.last_good_settings.exists():
            raise
        moved = json.loads(home.last_good_settings.read_text()).get("paths")
    return roots_under(home, moved if isinstance(moved, dict) else {})
