"""Reads zoo.toml over each soul's soul.toml. Every fault names its file, its key and the fix."""

from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from bridges.host.delivery import NOSTR
from bridges.host.paths import Home
from bridges.host.table import Table
from prime.settings.folders import exposed_root, refused_folders, refused_toolchains, unknown_folder
from prime.settings.paths import parse, read, read_settings
from prime.settings.roster import RESERVED, soul_files
from prime.settings.schema import FORMAT, Paths, Settings, SoulSettings
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.text import check_plain
from zoolib.toml_text import Toml
from zoolib.validation import first_fault

T = TypeVar("T", bound=Table)
_NAMING_SOULS = ("ask", "chat", "memory")
_WRITTEN = {"list_type": """a list is written like '["one", "two"]'""", "int_type": "a number is written like 500_000"}


def load(home: Home, text: str | None = None, *, checks_folders: bool = True) -> Settings:
    """Load and validate the settings. `text` stands in for zoo.toml, to try an edit before it is saved."""
    file = home.settings_file
    written = parse(read_settings(home) if text is None else text, file)
    if isinstance(found := written.get("format"), int) and found > FORMAT:
        raise UsageError(f"{file} has format {found}, but this version knows only {FORMAT}. Upgrade the Zoo.")
    roots = _validate(Paths, written.get("paths", {}), file, "paths").under(home)
    if fault := exposed_root(roots):
        raise UsageError(f"{file}: {fault}")
    souls = {name: _defaults(name, path) for name, path in soul_files(roots).items()}
    for name, changes in _table(written.get("souls", {}), file, "souls").items():
        proper = next((n for n, s in souls.items() if name.lower() in (n, *s.get("aliases", ()))), None)
        if proper is None:
            hint = f"{suggestion(name, souls)} `zoo new {name}` makes one."
            raise UsageError(f"{file}: souls.{name}: there is no such soul. {hint}")
        souls[proper] = _changed(souls[proper], _table(changes, file, f"souls.{name}"), file, f"souls.{name}")
    settings = _validate(Settings, given := written | {"souls": souls}, file)
    aliases = {alias: name for name, soul in settings.souls.items() for alias in soul.aliases}
    if (proper_names := _without_aliases(given, aliases)) != given:
        settings = _validate(Settings, proper_names, file)
    _check_names(settings, file)
    if checks_folders and text != "":  # The bare defaults name no folder, though a soul.toml may grant one.
        _check_folders(home, settings)
    _check_deliveries(settings, file)
    return settings


def _defaults(name: str, file: Path) -> Toml:
    defaults = {"identity": name} | parse(read(file), file)
    _check_options(_validate(SoulSettings, defaults, file).options, file, "options")
    return defaults


def _changed(defaults: Toml, changes: Toml, file: Path, place: str) -> Toml:
    """Lay zoo.toml's changes over a soul's defaults.

    A key in `caps`, `model` or `options` replaces that key's whole value, so a grant can be narrowed.
    """
    merged = defaults | changes
    if not isinstance(merged.get("aliases", []), list):  # They are used before the whole is validated.
        raise UsageError(f"{file}: {place}.aliases: {_WRITTEN['list_type']}")
    for table in ("caps", "model", "options"):
        merged[table] = defaults.get(table, {}) | _table(changes.get(table, {}), file, f"{place}.{table}")
    known = defaults.get("options", {})
    for key, value in merged["options"].items():
        if key not in known:
            raise UsageError(f"{file}: {place}.options.{key}: no such setting. {suggestion(key, known)}")
        if type(value) is not type(known[key]) and (type(value), type(known[key])) != (int, float):
            hint = _WRITTEN["list_type"] if known[key] == [] else f"expected a value like {known[key]!r}"
            raise UsageError(f"{file}: {place}.options.{key}: {hint}")
    _check_options(merged["options"], file, f"{place}.options")
    return merged


def _without_aliases(given: Toml, aliases: dict[str, str]) -> Toml:
    """Give the same valid settings, with each soul that a grant names under its proper name."""

    def proper(entry: str) -> str:
        soul, slash, rest = entry.partition("/")
        return aliases.get(soul.lower(), soul) + slash + rest

    def holder(table: Toml) -> Toml:
        caps = table.get("caps", {})
        named = {key: list(map(proper, caps[key])) for key in _NAMING_SOULS if isinstance(caps.get(key), list)}
        return table | {"caps": caps | named} if named else table

    tables = {
        key: {name: holder(each) for name, each in given[key].items()} for key in given.keys() & {"souls", "peers"}
    }
    return given | tables | {key: holder(given[key]) for key in given.keys() & {"local"}}


def _check_options(options: Toml, file: Path, place: str) -> None:
    try:
        check_plain(options)
    except ZooError as error:
        raise UsageError(f"{file}: {place}: {error}; put it in quotes") from None


def _check_names(settings: Settings, file: Path) -> None:
    owners = {name: name for name in (*RESERVED, *settings.souls)}
    for name, soul in settings.souls.items():
        for alias in soul.aliases:
            if owners.setdefault(alias, name) != name:
                raise UsageError(f"{file}: souls.{name}.aliases: {alias!r} already means {owners[alias]}; pick another")
    asks = {f"souls.{name}": soul.caps.model_dump()["ask"] for name, soul in settings.souls.items()}
    for place, names in (asks | {"local": settings.local.caps.ask}).items():
        for name in names:
            if name not in ("*", "operator", *settings.souls) and "@" not in name:
                hint = suggestion(name, settings.souls)
                raise UsageError(f"{file}: {place}.caps.ask: there is no soul {name!r}. {hint}")


def _check_deliveries(settings: Settings, file: Path) -> None:
    lacking = {name: f"run `zoo gateway add {name}`" for name, chat in settings.gateway if not chat}
    if not (settings.nostr.operator and settings.nostr.relays):
        lacking[NOSTR] = "set nostr.operator and nostr.relays"
    places = {"morning": settings.morning.deliver}
    for name, soul in settings.fleet.items():
        places[f"souls.{name}"] = soul.deliver
        for number, job in enumerate(soul.jobs):
            if job.deliver not in job.needs:  # Else it waits for that chat.
                places[f"souls.{name}.jobs.{number}"] = job.deliver
    for key, place in places.items():
        if fix := lacking.get(place):
            raise UsageError(f'{file}: {key}.deliver: {place} is not set up; {fix}, or write "inbox" here')


def _check_folders(home: Home, settings: Settings) -> None:
    for name, why in refused_folders(home, settings).items():
        raise UsageError(f"{home.settings_file}: folders.{name}: no soul may be given this folder: {why}")
    for why in refused_toolchains(home, settings).values():
        raise UsageError(f"{home.settings_file}: shell.toolchains: no command may be shown this folder: {why}")
    for name, soul in settings.souls.items():
        if fault := unknown_folder(settings, soul.caps.model_dump(include={"files"})["files"]):
            raise UsageError(f"{home.settings_file}: souls.{name}.caps.files: {fault}")


def _table(value: object, file: Path, place: str) -> Toml:
    if not isinstance(value, dict):
        raise UsageError(f"{file}: {place}: expected a table, written [{place}]")
    return value


def _validate(cls: type[T], given: object, file: Path, *place: str) -> T:
    try:
        return cls.model_validate(given)
    except ValidationError as error:
        raise UsageError(f"{file}: {first_fault(error, *place, quoting=True, hints=_WRITTEN)}") from None
