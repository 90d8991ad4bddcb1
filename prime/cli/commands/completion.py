"""Tab completion."""

import click

from bridges.host.paths import Home
from prime.cli.decorators import command


@command(
    'eval "$(zoo completion bash)"      # in ~/.bashrc',
    'eval "$(zoo completion zsh)"       # in ~/.zshrc',
    "zoo completion fish > ~/.config/fish/completions/zoo.fish",
    any_user=True,
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(home: Home, shell: str) -> None:
    """Print the script that lets a shell complete commands, options and souls."""
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(click.get_current_context().find_root().command, {}, "zoo", "_ZOO_COMPLETE").source())
