"""Errors that say whose fault they are. Each message is one line that names the cause and the fix."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

MAX_MESSAGE_CHARS = 10_000
_FIXES: dict[int | None, str] = {
    errno.EACCES: "check the owner and the mode of it, and of the folders above it",
    errno.EROFS: "mount its disk for writing, or choose another place",
    errno.ENOSPC: "make room on its disk",
    errno.EDQUOT: "make room on its disk",
}


class ZooError(Exception):
    """An expected failure, shown without a traceback."""

    exit_code = 1
    kind = "failed"

    def __str__(self) -> str:
        """Give a message that is fit to store and to send, whatever input it quotes.

        A long one keeps its start and its advice.
        """
        message, half = super().__str__().encode(errors="backslashreplace").decode(), MAX_MESSAGE_CHARS // 2
        return message if len(message) <= MAX_MESSAGE_CHARS else f"{message[: half - 1]}…{message[-half:]}"


class UsageError(ZooError):
    """The operator's command or settings are wrong."""

    exit_code = 2
    kind = "usage"


class NotRunning(ZooError):
    exit_code = 3
    kind = "not-running"


class Denied(ZooError):
    """The caller asked for more than it holds."""

    kind = "denied"


class Busy(ZooError):
    """A bounded queue is full. Nothing was taken, and the same call may succeed later."""

    kind = "busy"


class Unavailable(ZooError):
    """A service outside the Zoo failed or refused. The caller did nothing wrong."""

    kind = "unavailable"


def error_of(kind: object, message: str) -> ZooError:
    """Rebuild an error that crossed a wire as its kind and message."""
    for cls in (UsageError, NotRunning, Denied, Busy, Unavailable):
        if cls.kind == kind:
            return cls(message)
    return ZooError(message)


def first_of(error: BaseException) -> BaseException:
    """Give the first error in a group, whose own message says nothing. Any other error is given as it is."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def in_words(error: OSError, path: str = "") -> str:
    """Give the file, the cause and, for the usual faults of a disk, the fix. `path` names the file better."""
    where, fix = path or error.filename, _FIXES.get(error.errno)
    cause = f"{where}: {error.strerror}" if where and error.strerror else error.strerror or str(error)
    return f"{cause}; {fix}" if fix else cause


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """Write the sentence that follows "there is no such thing"."""
    known = sorted(choices)
    if close := get_close_matches(wrong.lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    end = f", and {len(known) - 20} more." if len(known) > 20 else "."
    return f"Choose from: {', '.join(known[:20])}{end}" if known else "There are none."
