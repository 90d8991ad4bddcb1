"""The guided first run."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from prime.cli.decorators import command, json_option
from prime.cli.output import paint, say, show, show_json, write
from zoolib.errors import UsageError, suggestion

if TYPE_CHECKING:
    from prime.cli.setup.guide import Guide
    from prime.cli.setup.steps import Step


@command("zoo setup", "zoo setup model")
@click.argument("only", metavar="[STEP]", required=False)
@json_option
def setup(home: Home, only: str | None, as_json: bool) -> int:
    """Go from nothing to a useful fleet, step by step.

    The steps are import, model, cap, start, test, chat, soul and boot. Each can be skipped, and shows the plain command
    that it runs. One that is done is passed over, unless you name it. With no terminal it lists them, and does nothing.
    """
    from prime.cli.setup.guide import Guide, StepFailed
    from prime.cli.setup.steps import STEPS

    if only and only not in STEPS:
        raise UsageError(f"there is no step {only[:40]!r}. {suggestion(only[:40], STEPS)}")
    guide, steps = Guide(home), {only: STEPS[only]} if only else STEPS
    if as_json or not (sys.stdin.isatty() and sys.stderr.isatty()):
        _list(guide, steps, as_json)
        return 0
    failed = []
    try:
        for number, (name, step) in enumerate(steps.items(), 1):
            write(paint(step.title if only else f"\n{number}/{len(steps)} {step.title}", bold=True) + "\n", err=True)
            if not only and (done := step.done(guide)):
                say(f"Done: {done}. For more: {guide.spell(f'setup {name}')}")
            elif not _take(guide, name):
                failed.append(name)
        if not only:
            say("")
            with suppress(StepFailed):
                guide.run("plan")
    except (click.Abort, KeyboardInterrupt):
        say(f"\nStopped. What is done stays done, and `{guide.spell('setup')}` goes on from there.")
        raise
    for name in failed:
        say(f"A step failed. To take it again: {guide.spell(f'setup {name}')}")
    return int(bool(failed))


def _take(guide: "Guide", name: str) -> bool:
    """Take a step until it is done or skipped. Give False if the operator leaves it failed."""
    from prime.cli.setup.guide import StepFailed
    from prime.cli.setup.steps import STEPS

    before: list[str] = []
    while True:
        try:
            count = guide.commands_run
            for each in [*before, name]:
                STEPS[each].take(guide)
        except StepFailed:
            before = ["model", "cap"] if name == "test" else []  # A new model has new prices.
            if not guide.confirm("That failed. " + ("Choose the model again?" if before else "Try again?")):
                return False
        else:
            if guide.commands_run == count:
                if before:  # The model that failed its test is still the one in use.
                    return False
                say(f"Skipped. The plain way: {_spelled(guide, STEPS[name])}")
            return True


def _list(guide: "Guide", steps: dict[str, "Step"], as_json: bool) -> None:
    for name, step in steps.items():
        done = step.done(guide)
        if as_json:
            show_json({"step": name, "title": step.title, "done": done or None, "command": _spelled(guide, step)})
        else:
            show(f"{step.title}{f' (done: {done})' if done else ''}\n  {_spelled(guide, step)}")
    if not as_json:
        say("With no terminal to ask on, nothing was changed. Run these commands, or `zoo setup` on a terminal.")


def _spelled(guide: "Guide", step: "Step") -> str:
    return " && ".join(map(guide.spell, step.command.split("; ")))
