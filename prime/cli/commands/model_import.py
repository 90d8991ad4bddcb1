"""Taking the model from Hermes."""

from pathlib import Path

import click

from bridges.host.paths import Home
from prime.cli.commands.model import apply_model, model, soul_option
from prime.cli.decorators import command
from prime.cli.home import home_of_hermes, initialised, soul_named
from prime.cli.output import show
from prime.home.secrets import secret_store


@command("zoo model import", "zoo model import ~/.hermes/profiles/work", name="import", under=model)
@click.argument("hermes_home", required=False, type=click.Path(path_type=Path))
@soul_option
def import_model(home: Home, hermes_home: Path | None, soul: str | None) -> None:
    """Take the model, its fallbacks and their keys from a Hermes home: $HERMES_HOME, or ~/.hermes."""
    from bridges.model.keys import model_credential
    from prime.importing.model import read_model

    found = read_model(home_of_hermes(hermes_home).resolve())
    settings, soul = initialised(home), soul and soul_named(home, soul)
    found.store_keys(secret_store(settings.paths.under(home)), soul)
    table = ("souls", soul, "model") if soul else ("model",)
    apply_model(home, {(*table, key): value for key, value in found.changes().items()}, soul)
    for place, choice in enumerate(found.chain):
        has_key = bool(found.keys) and model_credential(choice.url or "").origin in found.keys
        role = "It falls back on" if place else f"{soul or 'The fleet'} now uses"
        show(f"{role} {choice.name} at {choice.url}{', with a key' if has_key else ''}.")
    for what, why in found.left.items():
        show(f"Not carried over: {what}: {why}.")
