"""Reading and changing settings."""

import json

import click

from bridges.host.paths import Home
from prime.cli.decorators import command, group, json_option
from prime.cli.home import settings_of
from prime.cli.output import say, show, show_json
from prime.control.api import SettingsApi
from prime.control.client import apply_live, call

config = group("config", "Read or change zoo.toml.", "zoo config get souls.sage", "zoo config set oversight.max_hops 4")


@command("zoo config get budget.daily_tokens", "zoo config get souls.scribe.caps", under=config)
@click.argument("key")
@json_option
def get(home: Home, key: str, as_json: bool) -> None:
    """Print the value in force, defaults included."""
    from prime.settings import edit

    value = edit.get(settings_of(home), edit.parse_key(key))
    if as_json:
        show_json(value)
    else:
        indent = 2 if isinstance(value, dict) else None
        show(value if isinstance(value, str) else json.dumps(value, indent=indent, ensure_ascii=False))


@command('zoo config set souls.sage.schedule "every 6h"', name="set", under=config)
@click.argument("key")
@click.argument("value")
def set_value(home: Home, key: str, value: str) -> None:
    """Change one setting. VALUE is TOML, or else a string. It is checked first, and applied at once."""
    from prime.settings import edit

    change_settings(home, {edit.parse_key(key): edit.parse_value(value)})
    show(f"{key} is set.")


set_value.context_settings["ignore_unknown_options"] = True  # VALUE may be a negative number.


@command("zoo config unset souls.sage.schedule", "zoo config unset souls.querant.options.feeds URL", under=config)
@click.argument("key")
@click.argument("item", required=False)
def unset(home: Home, key: str, item: str | None) -> None:
    """Return one setting to its default, or take one ITEM out of a list. A URL may be given as an alert shows it."""
    from prime.settings import edit
    from zoolib.errors import UsageError
    from zoolib.urls import name_of

    if item is not None:
        items = edit.get(settings_of(home), edit.parse_key(key))
        listed = enumerate(items) if isinstance(items, list) else ()
        written = {place: str(each).strip() for place, each in listed}
        if not (places := frozenset(place for place, each in written.items() if item.strip() in (each, name_of(each)))):
            raise UsageError(f"{key} is no list that holds {item[:200]!r}; see `zoo config get {key}`")
        change_settings(home, {edit.parse_key(key): edit.Without(places)})
        show(f"{item} is taken out of {key}.")
        return
    if not edit.is_written(home, edit.parse_key(key)):
        edit.get(settings_of(home), edit.parse_key(key))  # A misspelt key must not pass for done.
    change_settings(home, {edit.parse_key(key): None})
    show(f"{key} has its default.")


@command("zoo reload", "zoo reload --dry-run")
@click.option("--dry-run", is_flag=True, help="Show what it would do to settings, grants, jobs, souls and stored data.")
@json_option
def reload(home: Home, dry_run: bool, as_json: bool) -> None:
    """Apply an edit of zoo.toml, or a new soul, without disturbing the rest."""
    if dry_run:
        from prime.cli.dry_run import show_preview

        show_preview(home, as_json)
        return
    changed = call(home, SettingsApi.reload_settings)
    if as_json:
        show_json({"changed": changed})
    else:
        show(f"Changed: {', '.join(changed)}" if changed else "No setting has changed.")


def change_settings(home: Home, changes: dict[tuple[str, ...], object]) -> None:
    from prime.home.locks import supervisor_pid
    from prime.home.setup import write_first_settings
    from prime.settings import edit
    from zoolib.errors import UsageError

    if any(key[0] == "paths" for key in changes) and supervisor_pid(home):
        raise UsageError("[paths] cannot change while the Zoo runs; run `zoo down` first")
    write_first_settings(home, say)
    edit.change(home, changes)
    apply_live(home)
