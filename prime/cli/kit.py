"""What commands are made of."""

import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bridges.host.paths import DEFAULT_HOME, Home, Roots
from zoolib.errors import UsageError, ZooError
from zoolib.text import decode

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from prime.settings.schema import Settings
    from zoolib.database import Database

MAX_INPUT_BYTES = 256 << 10  # The longest question fits, even in UTF-32.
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
    """Options that several commands share, as one decorator. The help keeps their order."""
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
                _require_owner(home)
            if guarded:
                _guard_mount_points(home)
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
    """The list of commands gets the whole first sentence, which click would cut."""
    text = f"{about}\n\n\b\nExamples:\n" + "\n".join(f"  {example}" for example in examples)
    return {"help": text, "short_help": " ".join(about.split()).partition(". ")[0].removesuffix(".") + "."}


def settings_of(home: Home) -> "Settings":
    from prime.settings.load import load

    return load(home)


def initialised(home: Home) -> "Settings":
    """For a command that may be the first in a home, and needs its folders and keys."""
    from prime.cli.output import say
    from prime.home.setup import initialise
    from prime.supervision.launch import exclusively

    with exclusively(home):
        return initialise(home, say)


def roots_of(home: Home) -> Roots:
    """Without the cost of validating every setting, and so also while some other one is wrong."""
    from prime.settings.paths import quick_roots

    return quick_roots(home)


def present_root(home: Home, name: str) -> Path:
    """One root, for a command that writes there by other means than a `Folder`."""
    from prime.home import disks

    roots = roots_of(home)
    disks.require(home, roots, ignoring=vars(roots).keys() - {name})
    return Path(getattr(roots, name))


def _require_owner(home: Home) -> None:
    """Refuse root in another user's home, where each file that it wrote would be closed to that user."""
    if os.geteuid() != 0:
        return
    nearest = next(path for path in (home.settings_file, home.root, *home.root.parents) if os.path.exists(path))
    owner = nearest.stat().st_uid
    if owner != 0 and (nearest.is_relative_to(home.root) or str(owner) == os.environ.get("SUDO_UID")):
        import pwd

        name = f"'#{owner}'"
        with suppress(KeyError):
            name = pwd.getpwuid(owner).pw_name
        raise UsageError(
            f"{nearest} belongs to {name}, who could not open what root wrote there. "
            f"Run this as that user: without sudo, or with `sudo -u {name}`"
        )


def _guard_mount_points(home: Home) -> None:
    """One file in an empty mount point would make it pass for the disk, and the Zoo would start afresh there."""
    from prime.home import disks
    from zoolib.folder import Folder

    with suppress(UsageError, OSError, ValueError):  # A command that needs the roots says what is wrong with them.
        Folder.guarded.update(disks.away(home, roots_of(home)).values())


def soul_named(home: Home, given: str) -> str:
    if given.isascii() and given.isalnum() and given.islower() and roots_of(home).hermes_home(given).is_dir():
        return given
    return settings_of(home).soul_named(given)


def database(home: Home, *, follows: bool = False) -> "Database":
    """Read-only, so that history can be read whether Prime is up, down or frozen."""
    from prime.home.losses import require_whole
    from zoolib.database import Database
    from zoolib.errors import NotRunning

    require_whole(roots := roots_of(home))
    path = roots.database
    if not path.exists():
        raise NotRunning(f"no Zoo has run in {home.root} yet; start one with `zoo up`")
    return Database(path, readonly=True, follows=follows)


def read_secret(what: str) -> str:
    """From standard input, and never from the arguments, which every process can read."""
    if sys.stdin.isatty():
        return str(click.prompt(what, hide_input=True, err=True)).strip()
    if not (secret := read_input().strip()):
        raise UsageError(f"standard input is empty; pipe in the {what.lower()}")
    return secret


def read_input() -> str:
    """All of standard input, however it was saved."""
    if len(untrusted := sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)) > MAX_INPUT_BYTES:
        raise UsageError(f"standard input may have {MAX_INPUT_BYTES:,} bytes; check what was piped in")
    try:
        return decode(untrusted)
    except ZooError as error:
        raise UsageError(f"standard input: {error}") from None
