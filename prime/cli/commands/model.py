"""Choosing the model."""

import os
from pathlib import Path

import click

from identities.errors import UsageError
from prime.cli.client import call
from prime.cli.commands.config import change_settings
from prime.cli.kit import command, group, initialised, read_secret, soul_named
from prime.cli.output import show
from prime.home import Home

model = group("model", "Choose the model.", "zoo model set --url http://127.0.0.1:8080/v1 --name qwen3")
_soul_option = click.option("--soul", metavar="SOUL", help="For this soul only, not for the fleet.")


@command("zoo model set --url https://api.example.org/v1 --name NAME --key-stdin < key.txt", name="set", under=model)
@click.option("--url", required=True, help="An OpenAI-compatible endpoint, up to and with its /v1.")
@click.option("--name", required=True, help="The model's name there.")
@click.option("--key-stdin", is_flag=True, help="Read the API key from standard input; several lines make a pool.")
@_soul_option
def set_model(home: Home, url: str, name: str, key_stdin: bool, soul: str | None) -> None:
    """Set the endpoint. Its key is stored encrypted, and is only ever sent to that host."""
    _use(home, url, name, read_secret("API key") if key_stdin else None, soul)


@command("zoo model import", "zoo model import ~/.hermes/profiles/work", name="import", under=model)
@click.argument("hermes_home", required=False, type=click.Path(path_type=Path))
@_soul_option
def import_model(home: Home, hermes_home: Path | None, soul: str | None) -> None:
    """Take the endpoint and key from a Hermes home: $HERMES_HOME, or ~/.hermes."""
    from prime.hermes_model import read_model

    found = read_model((hermes_home or Path(os.environ.get("HERMES_HOME") or "~/.hermes")).expanduser())
    _use(home, found.url, found.name, found.key, soul)


def _use(home: Home, url: str, name: str, key: str | None, soul: str | None) -> None:
    from bridges.credentials import store_pool
    from prime.model_keys import model_credential
    from prime.settings.base import check_http_url
    from prime.supervision.locks import supervisor_pid

    try:
        check_http_url(url)
    except ValueError as error:
        raise UsageError(f"--url: {error}") from None
    if not name.strip():
        raise UsageError("--name: give the model's name at that endpoint")
    roots = initialised(home).paths.under(home)
    soul = soul and soul_named(home, soul)
    if key:
        store_pool(roots.secret_store(), model_credential(url, soul), key)
    table = ("souls", soul, "model") if soul else ("model",)
    change_settings(home, {(*table, "url"): url, (*table, "name"): name})
    if supervisor_pid(home):  # Turns that failed under the old settings say nothing of the new.
        call(home, "clear_breaker", soul=soul)
    show(f"{soul or 'The fleet'} now uses {name} at {url}{', with a key' if key else ''}.")
