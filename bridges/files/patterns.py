"""Compiles a soul's regular expressions and globs, and a folder's `.gitignore`. RE2 runs all, in linear time."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from zoolib.errors import ZooError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec  # It and RE2 are slow to import, and every start loads this module.

MAX_GLOBS = 64  # That braces expand to.
MAX_IGNORE_RULES = 1000  # Of one file.
_WINDOW, _OVERLAP = 64 << 10, 4 << 10
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class Expression:
    def __init__(self, untrusted: str) -> None:
        import re2

        options = re2.Options()
        options.never_nl, options.never_capture, options.log_errors, options.max_mem = True, True, False, 1 << 20
        try:
            self._compiled = re2.compile(b"(?m)" + untrusted.encode(errors="replace"), options)
        except re2.error as error:
            why = error.args[0].decode(errors="replace").replace("(?m)", "", 1)[:200]
            hint = "Escape signs like ( and [ with \\. Look-around and back-references are not supported."
            raise ZooError(f"the pattern is no regular expression: {why}. {hint}") from None

    def lines(self, text: bytes, check: Callable[[], None]) -> Iterator[int]:
        """Yield the number of each line that matches, from 0."""
        counted = number = 0
        for start in self._starts(text, check):
            number, counted = number + text.count(b"\n", counted, start), start
            yield number

    def column(self, line: str, check: Callable[[], None]) -> int:
        """Say where a line's first match starts, or give 0."""
        data = line.encode()
        return len(data[: next(self._starts(data, check), 0)].decode(errors="ignore"))

    def _starts(self, text: bytes, check: Callable[[], None]) -> Iterator[int]:
        """Yield where each line's first match starts. It searches in windows, and calls `check` before each."""
        at = 0
        while at < len(text):
            check()
            end = text.find(b"\n", at + _WINDOW, at + 2 * _WINDOW)
            is_in_a_line = end < 0 and at + 2 * _WINDOW < len(text)
            end = min(at + 2 * _WINDOW, len(text)) if end < 0 else end
            if not (found := self._compiled.search(text, at, end)):
                at = end - _OVERLAP if is_in_a_line else end + 1
                continue
            if found.start() == len(text) and text.endswith(b"\n"):  # No line starts there.
                return
            yield found.start()
            at = text.find(b"\n", found.start()) + 1 or len(text)


class Glob:
    """Matches a file's name, or with a slash the end of its path. A leading `!` turns it around."""

    def __init__(self, untrusted: str) -> None:
        self._is_wanted, glob = not untrusted.startswith("!"), untrusted.removeprefix("!").removeprefix("./")
        self._has_slash, globs = "/" in glob, [glob]
        while found := _BRACES.search(globs[0]):
            globs = [*globs[1:], *(globs[0].replace(found[0], part, 1) for part in found[1].split(","))]
            globs.sort(key=lambda each: not _BRACES.search(each))
            if len(globs) > MAX_GLOBS:
                raise ZooError(f"a glob's braces may stand for {MAX_GLOBS} globs")
        try:
            self._spec = _compile(f"**/{each.lstrip('/')}" for each in globs)
        except ValueError:
            raise ZooError(f"{untrusted[:80]!r} is no glob; write one like *.py or src/**/test_*") from None

    def matches(self, path: str) -> bool:
        return self._spec.match_file(path if self._has_slash else path.rpartition("/")[2]) == self._is_wanted


def ignore_rules(untrusted: str) -> "GitIgnoreSpec":
    """Compile a `.gitignore`. Like git, it passes over a rule that is malformed."""
    lines = [line for line in untrusted.split("\n") if 0 < len(line) <= 300 and line[0] != "#"][:MAX_IGNORE_RULES]
    with suppress(ValueError):
        return _compile(lines)
    return _compile(filter(_is_rule, lines))


def _is_rule(line: str) -> bool:
    try:
        _compile([line])
    except ValueError:
        return False
    return True


def _compile(lines: Iterable[str]) -> "GitIgnoreSpec":
    """Compile rules in git's syntax. A malformed one raises `ValueError`."""
    import re2
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines, backend="re2")
    except (re.error, re2.error) as error:
        raise ValueError(error) from None
