"""Changes zoo.toml in place. The result is validated first, and the comments, encoding and line ends stay."""

import fcntl
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import tomlkit

from bridges.host.paths import Home
from prime.settings.load import load
from prime.settings.paths import keep_copy, parse, read, read_settings
from prime.settings.schema import FORMAT, Settings
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.folder import Folder
from zoolib.text import MAX_DEPTH
from zoolib.toml_text import parse_toml

Key = tuple[str, ...]
_NOTED = re.compile(r"(?m)((?:^#.*\n){1,100}+)(\[.*\n.*)")  # Comments, and a heading with its next line.
_WHOLE_VALUE_DEPTH = 4  # souls.NAME.caps.files replaces its default; it does not merge with it.


@dataclass(frozen=True)
class Without:
    """As the value of a change, takes the items at these places out of a list, and leaves the rest as written."""

    places: frozenset[int]


@dataclass(frozen=True)
class Within:
    """As the value of a change, sets one key of the tables at these places of a list."""

    places: frozenset[int]
    key: str
    value: object


def parse_key(dotted: str) -> Key:
    try:
        nested: Any = parse_toml(f"{dotted} = 0")
    except ZooError:
        return tuple(dotted.split(".", MAX_DEPTH))
    steps = []
    while isinstance(nested, dict) and nested:
        step, nested = next(iter(nested.items()))
        steps.append(step)
    return tuple(steps) or (dotted,)


def parse_value(text: str) -> Any:
    """Parse a value as TOML, or else take it as a string."""
    try:
        found = parse_toml(f"value = {text}")
    except ZooError:
        return text
    return found["value"] if len(found) == 1 else text


def get(settings: Settings, key: Key) -> Any:
    value: Any = settings.model_dump(mode="json")
    for depth, step in enumerate(_proper(settings, key)):
        if not isinstance(value, dict) or step not in value:
            hint = suggestion(step, value) if isinstance(value, dict) else ""
            raise UsageError(f"{'.'.join(key[: depth + 1])}: no such setting. {hint}".strip())
        value = value[step]
    return value


def is_written(home: Home, key: Key) -> bool:
    value: Any = parse(read(home.settings_file), home.settings_file)
    for step in key:
        value = value.get(step) if isinstance(value, dict) else None
    return value is not None


def change(home: Home, changes: Mapping[Key, Any]) -> Settings:
    """Set each key, or with None remove it."""
    file = home.settings_file.resolve()
    folder = Folder(file.parent, 0o600)
    with folder.directory() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        parse(text := read_settings(home), file)
        try:
            before = load(home, text)
        except UsageError:  # This edit may be the cure.
            before = load(home, "")
        text = _edited(text, before, changes)
        settings = load(home, text := text if text.strip() else f"format = {FORMAT}\n")  # Or it would pass for lost.
        line_end = "\r\n" if file.exists() and b"\r" in file.read_bytes() else "\n"
        folder.write(file.name, text.replace("\n", line_end).encode())
        keep_copy(home, text)
    return settings


def _edited(text: str, before: Settings, changes: Mapping[Key, Any]) -> str:
    """Apply the changes to the text.

    Beneath a dotted key, tomlkit can write a `[heading]` that means something else, so its text is read back.
    """
    for headings in (True, False):
        document = tomlkit.parse(text.removesuffix("\n") + "\n")
        for key, value in changes.items():
            _put(document, before, _as_written(document, before, key), value, headings)
        with suppress(ValueError):
            edited = _with_notes(text, tomlkit.dumps(document))
            if _leaves(tomllib.loads(edited)) == _leaves(document.unwrap()):
                return edited
    raise UsageError("zoo.toml is laid out so that this change would alter other keys; make it in an editor")


def _with_notes(old: str, new: str) -> str:
    """Put back the comments above each heading that stays. tomlkit removes them with the table before it."""
    for notes, start in _NOTED.findall(old):
        if notes not in new and new.count(start := f"\n{start}") == 1:
            new = new.replace(start, f"\n{notes}{start[1:]}")
    return new


def _leaves(value: Any, key: Key = ()) -> dict[Key, str]:
    if not isinstance(value, dict):
        return {key: repr(value)}
    return {path: leaf for step, item in value.items() for path, leaf in _leaves(item, (*key, step)).items()}


def _as_written(document: tomlkit.TOMLDocument, settings: Settings, key: Key) -> Key:
    """Give the file's own spelling of a soul or a path. The last one counts, as it does in loading."""
    key = _proper(settings, key)
    table = document.get(key[0])
    if len(key) < 2 or not isinstance(table, dict):
        return key
    spellings = [name for name in table if _proper(settings, (key[0], name)) == key[:2]]
    return (key[0], spellings[-1], *key[2:]) if spellings else key


def _put(document: tomlkit.TOMLDocument, before: Settings, key: Key, value: Any, headings: bool) -> None:
    table: Any = document
    for depth, step in enumerate(key[:-1], 1):
        if step not in table:
            if key[0] == "souls" and depth == _WHOLE_VALUE_DEPTH:
                table[step] = _inline(get(before, key[:depth]))
            else:
                inline = not headings or isinstance(table, tomlkit.items.InlineTable)
                table[step] = _inline({}) if inline else tomlkit.table(is_super_table=depth < len(key) - 1)
        table = table[step]
        if not isinstance(table, dict):
            raise UsageError(f"{'.'.join(key[:depth])} is not a table, so set it as a whole")
    if value is None:
        table.pop(key[-1], None)
    elif isinstance(value, Without | Within):
        if key[-1] not in table:
            table[key[-1]] = [_inline(item) for item in get(before, key)]
        if isinstance(value, Within):
            for place in value.places:
                table[key[-1]][place][value.key] = value.value
        elif len(value.places) == len(table[key[-1]]):  # With no key, the default would come back.
            del table[key[-1]]
            table[key[-1]] = []
        else:
            for place in sorted(value.places, reverse=True):
                del table[key[-1]][place]
    else:
        table[key[-1]] = _inline(value) if len(key) > 1 else value


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table


def _proper(settings: Settings, key: Key) -> Key:
    if len(key) > 1 and key[0] == "souls" and key[1] not in settings.souls:
        name = key[1].lower()
        return ("souls", next((n for n, s in settings.souls.items() if name in s.aliases), name), *key[2:])
    return tuple(step.replace("-", "_") for step in key) if key[:1] == ("paths",) else key
