"""What people type before they know of --help."""

import click

from bridges.host.paths import Home
from prime.cli.decorators import command


@command("zoo help", "zoo help config set", name="help", any_user=True)
@click.argument("words", nargs=-1, metavar="[COMMAND]...")
def show_help(home: Home, words: tuple[str, ...]) -> None:
    """Show how a command is used, as --help does."""
    context = click.get_current_context().find_root()
    for word in words:
        if not isinstance(context.command, click.Group):
            break
        name, found, _ = context.command.resolve_command(context, [word])
        context = click.Context(found or context.command, context, name)
    click.echo(context.get_help())
