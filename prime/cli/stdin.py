"""Reads a secret or a text from standard input, or from a file that is given in its place."""

import fcntl
import os
import sys
import termios
from contextlib import suppress
from typing import BinaryIO

import click

from zoolib.errors import UsageError, ZooError
from zoolib.text import decode

MAX_INPUT_BYTES = 256 << 10  # The longest question fits, even in UTF-32.


def read_secret(what: str) -> str:
    """Read a secret from standard input, and never from the arguments, which every process can read."""
    if sys.stdin.isatty():
        return str(click.prompt(what, hide_input=True, err=True)).strip()
    if not (secret := read_input().strip()):
        raise UsageError(f"standard input is empty; pipe in the {what.lower()}")
    return secret


def is_waiting() -> bool:
    """Whether a pipe or a file on standard input holds something already. It reads none, which may be a script's."""
    with suppress(OSError):
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def read_input() -> str:
    """Read all of standard input, however it was saved."""
    return read_file(sys.stdin.buffer, "standard input")


def read_file(file: BinaryIO, what: str) -> str:
    if len(untrusted := file.read(MAX_INPUT_BYTES + 1)) > MAX_INPUT_BYTES:
        raise UsageError(f"{what} may have {MAX_INPUT_BYTES:,} bytes; check that it is the right text")
    try:
        return decode(untrusted)
    except ZooError as error:
        raise UsageError(f"{what}: {error}") from None
