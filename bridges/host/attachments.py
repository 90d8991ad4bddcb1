"""Bounds the files that the operator attaches to a request.

Whoever takes them in checks early, and Prime checks again.
"""

from collections.abc import Sequence
from typing import NamedTuple

from zoolib.errors import UsageError

MAX_FILES = 10
MAX_BYTES = 20 << 20  # Of all of them together.
WORDLESS = "See what I have attached."  # The text of a request that came with files alone.
FORWARDED = "forwarded.txt"  # Holds the text of a forwarded chat message.
QUOTED = "replied-to.txt"  # Holds the text of the chat message that the operator replies to.


class StagedFile(NamedTuple):
    """A file that a command has copied for Prime."""

    name: str
    staged: str  # The path of the copy, in the home's `run` folder.


def too_large(what: str) -> UsageError:
    return UsageError(f"{what} is too large: the files of one message may have {MAX_BYTES >> 20} MiB together")


def check_sizes(files: Sequence[tuple[str, int]]) -> None:
    """Refuse files, each given by its name and size, that one request cannot carry."""
    if len(files) > MAX_FILES:
        raise UsageError(f"one message may have {MAX_FILES} files, and this has {len(files)}")
    if sum(size for _, size in files) > MAX_BYTES:
        raise too_large(max(files, key=lambda file: file[1])[0] or "the file")
