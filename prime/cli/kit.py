"""The former place of these names, until the last commands import them from their own modules."""

from prime.cli.decorators import command, group, json_option, options
from prime.cli.home import database, initialised, present_root, roots_of, settings_of, soul_named
from prime.cli.stdin import read_input, read_secret

__all__ = [
    "command",
    "database",
    "group",
    "initialised",
    "json_option",
    "options",
    "present_root",
    "read_input",
    "read_secret",
    "roots_of",
    "settings_of",
    "soul_named",
]
