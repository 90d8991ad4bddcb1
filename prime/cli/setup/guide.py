"""Asks the operator, and runs plain commands for them. A step has no other way to change anything."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import click

from bridges.host.paths import Home
from prime.cli.home import settings_of
from prime.cli.output import paint, say, write
from prime.home.exposure import secret_by_shape
from prime.settings.schema import Settings
from zoolib.errors import ZooError
from zoolib.text import visible

SKIP = "skip"


class StepFailed(Exception):
    """A command has failed, and has said why."""


@dataclass
class Guide:
    home: Home
    commands_run: int = 0

    @property
    def settings(self) -> Settings:
        return settings_of(self.home)

    def spell(self, command: str) -> str:
        """Give a command as the operator would type it, with this run's --home."""
        is_given = "home" in click.get_current_context().meta
        return f"zoo --home {shlex.quote(str(self.home.root))} {command}" if is_given else f"zoo {command}"

    def run(self, *words: str) -> None:
        """Print a command, and run it as `zoo` does."""
        write(paint(visible(f"$ {self.spell(shlex.join(words))}"), bold=True) + "\n")
        self.commands_run += 1
        zoo = click.get_current_context().find_root().command
        try:
            status = zoo.main(["--home", str(self.home.root), *words], prog_name="zoo", standalone_mode=False)
        except (ZooError, click.ClickException) as error:
            say(f"zoo: {error.format_message() if isinstance(error, click.ClickException) else error}")
            status = 1
        if status:
            raise StepFailed

    def confirm(self, question: str, *, default: bool = True) -> bool:
        return click.confirm(visible(question), default=default, err=True)

    def choose(self, question: str, choices: Sequence[str], default: str = SKIP) -> str | None:
        """Give one of the choices, or None to skip."""
        chosen: str = click.prompt(question, default, type=click.Choice([*choices, SKIP], False), err=True)
        return None if chosen == SKIP else chosen

    def ask(self, question: str, default: str = "") -> str:
        """Give the answer, or "" to skip. It goes into commands and zoo.toml, so it may hold no secret."""
        while True:
            typed = str(click.prompt(question, default, show_default=bool(default), err=True)).strip()
            if sort := secret_by_shape(typed):
                say(f"That looks like {sort}, and was not kept. A later question asks for any key, and hides it.")
            elif not typed.isprintable():
                say("That holds a key such as an arrow. Type it again, and correct it with Backspace.")
            else:
                return "" if typed.lower() == SKIP else typed

    def ask_dollars(self, question: str) -> str | None:
        """Give an amount as TOML, or None for no answer."""
        while typed := self.ask(question):
            try:
                if 0 <= (amount := float(typed.strip("$ "))) < math.inf:
                    return f"{amount:.10g}"
            except ValueError:
                pass
            say("Write an amount like 2.50, or press Enter to skip.")
        return None
