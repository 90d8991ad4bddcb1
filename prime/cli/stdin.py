"""Reads a secret or a text from standard input."""

import sys
from typing import TYPE_CHECKING

import click

from zoolib.errors import UsageError, ZooError
from zoolib.text import decode

if TYPE_CHECKING:
    pass

MAX_INPUT_BYTES = 256 << 10  # The longest question fits, even in UTF-32.


def read_secret(what: str) -> str:
    """Read a secret from standard input, and never from the arguments, which every process can read."""
    if sys.stdin.isatty():
        return str(click.prompt(what, hide_input=True, err=True)).strip()
    if not (secret := read_input().strip()):
        raise UsageError(f"standard input is empty; pipe in the {what.lower()}")
    return secret


def read_input() -> str:
    """Read all of standard input, however it was saved."""
    if len(untrusted := sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)) > MAX_INPUT_BYTES:
        raise UsageError(f"standard input may have {MAX_INPUT_BYTES:,} bytes; check what was piped in")
    try:
        return decode(untrusted)
    except ZooError as error:
        raise UsageError(f"standard input: {error}") from None
