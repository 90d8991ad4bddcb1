"""Finds and runs a command, and turns an expected error into one line and an exit status."""

import gc
import importlib
import io
import os
import sys
from collections.abc import Iterator

import click

from prime.cli import commands
from prime.cli.decorators import COMMANDS, home_option
from zoolib.errors import ZooError, in_words, suggestion
from zoolib.text import visible


def _load(first: str = "") -> Iterator[None]:
    """Import the command modules one by one, starting with those named like the command: `model`, `model_login`."""
    names = sorted(file[:-3] for file in os.listdir(commands.__path__[0]) if file.endswith(".py") and file[0].isalpha())
    own = [name for name in names if name.partition("_")[0] == first]
    for batch in [own, *([name] for name in names)]:
        for name in batch:
            importlib.import_module(f"{commands.__name__}.{name}")
        yield


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        list(_load())
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        found = next((COMMANDS[cmd_name] for _ in _load(cmd_name) if cmd_name in COMMANDS), None)
        if found is None and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {cmd_name!r}. {suggestion(cmd_name, COMMANDS)}")
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from prime.cli.sections import by_section

        names = self.list_commands(ctx)
        width = max(map(len, names))
        for title, section in by_section(names).items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), COMMANDS[name].get_short_help_str()) for name in section])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="zoo-of-souls")
@home_option
def zoo() -> None:
    """Run a fleet of sandboxed Hermes agents.

    Exit status: 0 done or healthy, 1 failed or unhealthy, 2 wrong usage or settings, 3 not running.

    \b
    Examples:
      zoo up
      zoo status
      zoo ask scribe "What happened today?"
    """


def main() -> None:
    gc.set_threshold(100_000)  # Imports make few cycles, and collecting during them is slow.
    gc.freeze()  # Collecting the imported modules, above all at exit, is a tenth of a short command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a character that a soul wrote.
    try:
        sys.exit(zoo.main(prog_name="zoo", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except ZooError as error:
        click.echo(f"zoo: {visible(str(error))}", err=True)
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(130)
    except BrokenPipeError:
        os._exit(0)
    except OSError as error:
        click.echo(f"zoo: {visible(in_words(error))}", err=True)
        sys.exit(1)


if __name__ == "__main__":
    main()
