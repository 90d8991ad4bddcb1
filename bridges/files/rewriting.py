"""Puts back what reading a file took out of it, so that a page which is read and written back stays as it was."""

import codecs
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable

from identities.secrets import MASK
from zoolib.errors import ZooError
from zoolib.text import decode, to_text

_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|\Z)")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def rewritten(old: bytes, text: str, mask: Callable[[str], str]) -> bytes:
    """Gives the bytes that replace `old` when `text` is written over it.

    A line that stays keeps its line end and its masked secrets, and a new line gets the file's usual end. A byte order
    mark stays too. Text that has carriage returns of its own keeps its own line ends.
    """
    try:
        plain = decode(old)
    except ZooError:  # No soul could read it, so this is no edit.
        return text.encode()
    if text == (shown := mask(plain)):
        return old
    if b"\r" in old or shown != plain:
        text = _restore_lines(to_text(old), text, mask)
    if text.count(MASK) > plain.count(MASK) and shown != plain:
        raise ZooError(f"the file holds a secret, which {MASK} would replace; leave each line with it as it is")
    return (codecs.BOM_UTF8 if old.startswith(_MARKS) else b"") + text.removeprefix("\ufeff").encode()


def _restore_lines(old: str, text: str, mask: Callable[[str], str]) -> str:
    lines, has_secrets = _LINE.findall(old), mask(old) != old
    usual = next((end for end, _ in Counter(end for _, end in lines if end).most_common(1)), "\n")
    originals = defaultdict[str, deque[tuple[str, str]]](deque)
    for words, end in lines:
        originals[mask(words) if has_secrets else words].append((words, end))
    restored, has_own_ends = [], "\r" in text
    for words, end in _LINE.findall(text):
        old_words, old_end = originals[words].popleft() if originals[words] else (words, usual)
        restored.append(old_words + (end if has_own_ends or not end else old_end or usual))
    return "".join(restored)
