"""Reads the TOML of a settings file, and its `[paths]`, with nothing slow imported."""

import json
import os
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from bridges.host.paths import Home, Roots
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder
from zoolib.text import decode
from zoolib.toml_text import Toml, parse_toml

MAX_FILE_BYTES = 1 << 20


class SettingsLost(UsageError):
    """zoo.toml is missing or empty in a home that had one."""


def read_settings(home: Home) -> str:
    """Return the text of zoo.toml, which is empty only in a new home. Elsewhere the defaults would undo revocations."""
    if (text := read(home.settings_file)).strip():
        return text
    if home.has_cut_restore():
        raise UsageError(f"a restore into {home.root} has not finished; run `zoo restore` again, or remove that folder")
    signs_of_use = (home.settings_copy, home.known_roots, home.last_good_settings, home.root / "private/prime.key")
    if not any(map(os.path.exists, signs_of_use)):
        return ""
    way_back = f"Copy {home.settings_copy} over it" if home.settings_copy.exists() else "Put it back"
    raise SettingsLost(
        f"{home.settings_file} is missing or empty, and the defaults would bring back what you have revoked. "
        f"{way_back}, or run `zoo restore BACKUP --missing`. `zoo init --accept-loss` goes on with the defaults."
    )


def keep_copy(home: Home, text: str) -> None:
    """Keep settings that have just been found good. A full disk must not fail the command for that."""
    with suppress(OSError, ZooError):
        if text and read(home.settings_copy) != text:
            home.cache.mkdir(0o700, exist_ok=True)
            Folder(home.cache, 0o600).write(home.settings_copy.name, text.encode())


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


def parse(text: str, file: Path) -> Toml:
    try:
        found = parse_toml(text)
    except ZooError as error:
        raise UsageError(f"{file} is {error}") from None
    if isinstance(paths := found.get("paths"), dict):  # The folders' own names have hyphens.
        found["paths"] = {key.replace("-", "_"): value for key, value in paths.items()}
    return found


def roots_under(home: Home, moved: Toml) -> Roots:
    places = {field.name: moved.get(field.name, field.name.replace("_", "-")) for field in fields(Roots)}
    return Roots(**{name: home.root / os.path.expanduser(str(place)) for name, place in places.items()})


def quick_roots(home: Home) -> Roots:
    """Find the roots without validating the settings.

    While zoo.toml is broken, which is just when the logs are wanted, it gives those that Prime last used.
    """
    try:
        moved = parse(read_settings(home), home.settings_file).get("paths")
    except UsageError:
        if not home.last_good_settings.exists():
            raise
        moved = json.loads(home.last_good_settings.read_text()).get("paths")
    return roots_under(home, moved if isinstance(moved, dict) else {})
