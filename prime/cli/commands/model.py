"""The commands that choose the model and test it."""

import click

from bridges.host.paths import Home
from bridges.learning.api import BreakerApi
from prime.cli.commands.config import change_settings
from prime.cli.decorators import command, group, json_option
from prime.cli.home import initialised, soul_named
from prime.cli.output import say, show, show_json
from prime.cli.stdin import read_secret
from prime.control.api import RunApi
from prime.control.client import Client, call
from zoolib.text import dollars

model = group("model", "Choose the model, and try it.", "zoo model set --url http://127.0.0.1:8080/v1 --name qwen3")
soul_option = click.option("--soul", metavar="SOUL", help="For this soul only, not for the fleet.")
_PRICED_BY = {
    "settings": "at your prices",
    "list": "by the provider's bill, or else the price list",
    "free": "on your own server or subscription",
    None: "as far as the provider sent a bill. No price is known: set model.input_price and model.output_price",
}


@command(
    "zoo model set --provider anthropic --name NAME --key-stdin < key.txt",
    "zoo model set --url http://127.0.0.1:8080/v1 --name NAME --fallback",
    name="set",
    under=model,
)
@click.option("--provider", metavar="ID", help="One of Hermes' providers. It supplies the URL and the API.")
@click.option("--url", help="The endpoint, up to and with its /v1.")
@click.option(
    "--api", type=click.Choice(["chat", "messages", "responses"]), help="If not the one that it is known for."
)
@click.option("--name", required=True, help="The model's name there.")
@click.option("--key-stdin", is_flag=True, help="Read the API key from standard input; several lines make a pool.")
@click.option("--fallback", is_flag=True, help="Add it to those that answer while the model fails.")
@soul_option
def set_model(home: Home, key_stdin: bool, fallback: bool, soul: str | None, **chosen: str | None) -> None:
    """Set the model. Its key is stored encrypted, and is only ever sent to its host."""
    from prime.cli.model_choice import choose, require_known
    from prime.home.locks import supervisor_pid

    settings, soul = initialised(home), soul and soul_named(home, soul)
    require_known(given := {name: value for name, value in chosen.items() if value is not None})
    key = read_secret("API key") if key_stdin else None
    choice = choose(home, settings, given, key, soul, fallback)
    apply_model(home, choice.changes, soul)
    role = "falls back on" if fallback else "uses"
    show(f"{soul or 'The fleet'} now {role} {chosen['name']} at {choice.url}{', with a key' if key else ''}.")
    for note in choice.notes:
        show(note)
    if not fallback:
        command_line = " ".join(filter(None, ["zoo model test", soul]))
        show(f"Try it with `{command_line}`{'' if supervisor_pid(home) else ', after `zoo up`'}.")


@command("zoo model test", "zoo model test scribe --json", name="test", under=model)
@click.argument("soul", required=False)
@json_option
def test_model(home: Home, soul: str | None, as_json: bool) -> int:
    """Have the model call a tool and use its result, and say what that took and cost."""
    run = Client(home, timeout=None).call(RunApi.test_model, soul=soul)
    problem = run["error"] or run["fallback"]
    seconds = round((run["ended"] or run["started"]) - run["started"], 2)
    if as_json:
        show_json({**run, "seconds": seconds, "ok": not problem})
    else:
        cost = f"{dollars(run['cost'])} {_PRICED_BY[run['prices']]}"
        show(f"{run['reply']}\nIt took {seconds:.1f} s and {run['tokens']:,} tokens, and cost {cost}.".strip())
    if problem:
        say(f"zoo: the test failed, in run {run['id']} of {run['soul']}: {problem}")
    return int(bool(problem))


def apply_model(home: Home, changes: dict[tuple[str, ...], object], soul: str | None) -> None:
    """Edit the settings, and have a running Zoo try its model afresh."""
    from prime.home.locks import supervisor_pid

    change_settings(home, changes)
    if supervisor_pid(home):  # Turns that failed under the old settings say nothing of the new.
        call(home, BreakerApi.clear_breaker, soul=soul)
