"""Declares commands, their groups, and the options that they share."""

import inspect
import os
from collections.abc import Callable
from functools import reduce, wraps
from typing import TYPE_CHECKING, Any

import click

from bridges.host.paths import DEFAULT_HOME, Home
from prime.cli.guards import guard_mount_points, require_owner

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


COMMANDS: dict[str, click.Command] = {}
Function = Callable[..., Any]


def _remember_home(context: click.Context, _: click.Parameter, value: str | None) -> None:
    if value:
        context.meta["home"] = value


def _home(context: click.Context) -> Home:
    return Home.at(context.meta.get("home") or os.environ.get("ZOO_HOME") or DEFAULT_HOME)


class _SoulName(click.types.StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        from prime.home.last_status import last_status

        souls = last_status(_home(ctx))["souls"]
        return [CompletionItem(s["name"], help=s["role"]) for s in souls if s["name"].startswith(incomplete.lower())]


home_option = click.option(
    "--home",
    metavar="DIR",
    expose_value=False,
    callback=_remember_home,
    help=f"The Zoo's home.  [default: $ZOO_HOME, or {DEFAULT_HOME}]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON: one object, or one on each line.")


def options(*declared: Callable[[Function], Function]) -> Callable[[Function], Function]:
    """Join options that several commands share into one decorator. The help keeps their order."""
    return lambda function: reduce(lambda made, option: option(made), reversed(declared), function)


def command(
    *examples: str,
    name: str | None = None,
    under: click.Group | None = None,
    guarded: bool = True,
    any_user: bool = False,
) -> Callable[[Function], Any]:
    """Declare a command. Its function takes the `Home` first, and may return an exit status.

    A `guarded` one cannot write into a root whose disk is away. The others look for themselves, or only read.
    Root may run one in another user's home only with `any_user`, which promises that it writes nothing there.
    """

    def declare(function: Function) -> click.Command:
        @wraps(function)
        def run(**given: object) -> object:
            home = _home(click.get_current_context())
            if not any_user:
                require_owner(home)
            if guarded:
                guard_mount_points(home)
            return function(home, **given)

        made: click.Command = click.command(
            name or function.__name__, **_help(inspect.getdoc(function) or "", examples)
        )(run)
        for parameter in made.params:
            if (parameter.metavar or parameter.name or "").upper() == "SOUL" and parameter.type is click.STRING:
                parameter.type = _SoulName()
            if isinstance(parameter.type, click.IntRange):
                parameter.type.name = "integer"  # Or a typo is "not a valid integer range".
        (under.commands if under else COMMANDS)[made.name or ""] = home_option(made)
        return made

    return declare


def group(name: str, about: str, *examples: str) -> click.Group:
    COMMANDS[name] = made = home_option(click.Group(name, **_help(about, examples)))
    return made


def _help(about: str, examples: tuple[str, ...]) -> dict[str, Any]:
    """Give click the help texts. The list of commands gets the whole first sentence, which click would cut."""
    text = f"{about}\n\n\b\nExamples:\n" + "\n".join(f"  {example}" for example in examples)
    return {"help": text, "short_help": " ".join(about.split()).partition(". ")[0].removesuffix(".") + "."}
