"""Shows a text file to a soul, and puts back what that took out, so that an edit changes only what it means to.

A soul sees plain line ends, no byte order mark, `[secret]` for a secret, and U+FFFD for each byte that is no UTF-8.
"""

import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

from identities.secrets import MASK
from zoolib.errors import ZooError
from zoolib.text import lines_of, mark_of, plain_lines, to_text

MAX_LINES = 1_000_000  # Split up, each takes far more memory than its bytes.
UNREADABLE = "\ufffd"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_STRAY = re.compile("[\udc80-\udcff]")  # What a byte that is no UTF-8 is decoded as.
_WORD = re.compile("[\\w\ufffd\udc80-\udcff]+")
_FOREIGN = re.compile("[^\0-\x7f\udc80-\udcff]")


class NotText(ZooError):
    """A file is binary."""


class TooLong(NotText):
    """A file has too many lines."""


class Splice(NamedTuple):
    """Puts `text` in the place of the shown lines from `start` up to `end`, counted from 0."""

    start: int
    end: int
    text: str


def version_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def equal_start(one: Sequence[str], other: Sequence[str]) -> int:
    """Count the lines with which both start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (mine, theirs) in pairs if mine != theirs), min(len(one), len(other)))


class SavedText:
    def __init__(self, data: bytes, mask: Callable[[str], str]) -> None:
        self._mark, self._encoding = mark_of(data)
        try:  # Only UTF-8 can keep a stray byte.
            self._saved = to_text(data, "surrogateescape" if self._encoding == "utf-8" else "strict")
        except ZooError as error:
            raise NotText(str(error)) from None
        if "\0" in self._saved:
            raise NotText("it holds NUL bytes, so it is binary or UTF-16 with no mark")
        if len(data) > MAX_LINES and max(self._saved.count("\n"), self._saved.count("\r")) > MAX_LINES:
            raise TooLong(f"it has more than {MAX_LINES:,} lines; use a command on it")
        self._data, self._mask = data, mask
        self._has_strays = not self._saved.isascii() and bool(_STRAY.search(self._saved))
        self._plain = self._readable(self._saved)
        self.shown = mask(self._plain)  # As a whole. Otherwise a page could split a secret, or a search spell one out.

    def rewritten(self, text: str) -> bytes:
        """Give the bytes for a whole new text, in the file's encoding."""
        if text == self.shown:
            return self._data
        if not self._data:
            return text.encode()
        saved = self._restored(self._lines, [text.removeprefix("\ufeff")])[0]
        return self._encoded(saved)

    def spliced(self, splices: Sequence[Splice]) -> bytes:
        """Give the bytes with some lines replaced. All others stay as they are, and so does the encoding."""
        places = [self._in_saved(splice) for splice in splices]
        dropped = [line for start, end in places for line in self._lines[start:end]]
        parts, at = list[str](), 0
        for (start, end), text in zip(places, self._restored(dropped, [each.text for each in splices]), strict=True):
            if start < at:
                raise ZooError("edits must come in the order of their lines, and may not overlap")
            parts += [*self._lines[at:start], text]
            at = end
        return self._encoded(_joined([*parts, *self._lines[at:]]))

    @cached_property
    def _lines(self) -> list[str]:
        return _LINE.findall(self._saved)

    @cached_property
    def _shown_lines(self) -> list[str]:
        return lines_of(self.shown)

    def _readable(self, saved: str) -> str:
        return plain_lines(_STRAY.sub(UNREADABLE, saved) if self._has_strays else saved)

    def _in_saved(self, splice: Splice) -> tuple[int, int]:
        """Find a splice's lines in the file. They lie elsewhere only after a secret that has several lines."""
        shown = self._shown_lines
        if splice.end > len(shown):
            raise ZooError(f"the file has only {len(shown):,} lines")
        if self.shown == self._plain or not (hidden := len(plain := lines_of(self._plain)) - len(shown)):
            return splice.start, splice.end
        if splice.end <= equal_start(plain, shown):
            return splice.start, splice.end
        if splice.start >= len(shown) - equal_start(plain[::-1], shown[::-1]):
            return splice.start + hidden, splice.end + hidden
        raise ZooError("the file holds a secret of several lines; edit only before its first secret or after its last")

    def _restored(self, dropped: list[str], texts: list[str]) -> list[str]:
        """Give the texts as they are saved, in the place of the `dropped` lines.

        A line that stays keeps its end, its secrets and its bytes, and a new line gets the file's usual end. Text
        that has carriage returns of its own keeps its own line ends.
        """
        has_secrets = self.shown != self._plain
        if has_secrets or self._plain != self._saved:
            originals = defaultdict[str, deque[tuple[str, str]]](deque)
            for words, end in map(_words_and_end, dropped):
                shown = self._readable(words)
                originals[self._mask(shown) if has_secrets else shown].append((words, end))
            ends = Counter(end for _, end in map(_words_and_end, self._lines[:10_000]) if end)
            usual = next((end for end, _ in ends.most_common(1)), "\n")

            def restored(line: str, has_own_ends: bool) -> str:
                words, end = _words_and_end(line)
                old_words, old_end = originals[words].popleft() if originals.get(words) else (words, usual)
                return old_words + (end if has_own_ends or not end else old_end or usual)

            texts = [_joined(map(restored, _LINE.findall(text), repeat("\r" in text))) for text in texts]
        old = "".join(dropped)
        if has_secrets and sum(text.count(MASK) for text in texts) > old.count(MASK):
            raise ZooError(f"the file holds a secret, which {MASK} would replace; leave each line with it as it is")
        return _with_strays(texts, old) if self._has_strays else texts

    def _encoded(self, saved: str) -> bytes:
        if self._has_strays and _STRAY.search(saved) and _FOREIGN.search(saved) and not _FOREIGN.search(self._saved):
            raise ZooError("the file is not UTF-8, so only ASCII can be added to it; convert it first, as with iconv")
        return self._mark + saved.encode(self._encoding, "surrogateescape")


def _joined(lines: Iterable[str]) -> str:
    """Join lines. An empty one after a lone carriage return ends in CRLF, or the two ends would read as one."""
    joined = [""]
    for line in filter(None, lines):
        joined.append(f"\r{line}" if line[0] == "\n" and joined[-1].endswith("\r") else line)
    return "".join(joined)


def _words_and_end(line: str) -> tuple[str, str]:
    return (words := line.rstrip("\r\n")), line[len(words) :]


def _with_strays(texts: list[str], old: str) -> list[str]:
    """Put the bytes that are no UTF-8 back into each word of a changed line that `old` spells in just one way."""
    spellings = defaultdict[str, set[str]](set)
    for word in _WORD.findall(old):
        spellings[_STRAY.sub(UNREADABLE, word)].add(word)

    def spelled(found: re.Match[str]) -> str:
        if UNREADABLE not in found[0]:
            return found[0]
        if len(spellings[found[0]]) != 1:
            raise ZooError(
                f"the file is not UTF-8, and {UNREADABLE} would replace a byte; leave each such word as it is"
            )
        return next(iter(spellings[found[0]]))

    return [_WORD.sub(spelled, text) for text in texts]
