"""Making a soul of one's own."""

import click

from bridges.host.paths import Home
from prime.cli.decorators import command
from prime.cli.home import initialised, present_root, settings_of
from prime.cli.output import say, show
from prime.control.client import apply_live

# Each preset, with what to say of it.
PRESETS = {
    "coder": """\
It works in store/{name}, and reads github.com. To give it a project of yours, and more hosts:
  zoo folders add app ~/code/app && zoo grant {name} files '{{app = "rw"}}' --add
  zoo grant {name} network HOST,HOST --add""",
    "researcher": "It reads any public page, and writes to wiki/{name}. Give it no private folder.",
    "assistant": "It remembers, sets reminders, searches the web, and keeps notes in wiki/{name}.",
}


@command("zoo new gardener", "zoo reload && zoo run gardener", "zoo new dev --preset coder")
@click.argument("name")
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS), case_sensitive=False),
    help="Give it the grants, limits and skill for this work.",
)
def new(home: Home, name: str, preset: str | None) -> None:
    """Make a soul of your own, and print its folder."""
    from bus.signal import NAME
    from identities.keystore import KeyStore
    from prime.home.presets import fit_budget, make_soul
    from prime.home.scaffold import scaffold
    from prime.home.setup import write_first_settings

    write_first_settings(home, say)
    present_root(home, "private")
    settings, name = initialised(home) if preset else settings_of(home), name.lower()
    if NAME.fullmatch(name) and name not in settings.souls and KeyStore(settings.paths.under(home).kapnet).load(name):
        say(f"{name} keeps its key, and any lessons, conversations and jobs of an earlier {name}. A new name has none.")
    if not preset:
        show(str(scaffold(settings, settings.paths.under(home), name)))
        say(f"Edit soul.toml, SOUL.md, SKILL.md and duty.py there. Then: zoo reload && zoo run {name}")
        return
    present_root(home, "shared_rw")
    show(str(make_soul(home, settings, name, preset)))
    budget = fit_budget(home, name)
    apply_live(home)
    for text in filter(None, [PRESETS[preset].format(name=name), budget, f"Talk to it with: zoo chat {name}"]):
        say(text)
