"""Making a soul of one's own."""

import click

from bridges.host.paths import Home
from prime.cli.decorators import command
from prime.cli.home import present_root, settings_of
from prime.cli.output import say, show


@command("zoo new gardener", "zoo reload && zoo run gardener")
@click.argument("name")
def new(home: Home, name: str) -> None:
    """Make a soul of your own, and print its folder."""
    from prime.home.scaffold import scaffold
    from prime.home.setup import write_first_settings

    write_first_settings(home, say)
    present_root(home, "private")
    settings, name = settings_of(home), name.lower()
    show(str(scaffold(settings, settings.paths.under(home), name)))
    say(f"Edit soul.toml, SOUL.md, SKILL.md and duty.py there. Then: zoo reload && zoo run {name}")
