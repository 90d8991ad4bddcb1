"""How a person saved a text file: under which name, in which encoding, and with which line ends."""

import codecs
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from identities.folder import Folder

# The longer marks come first, since UTF-32's begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def encoding_of(start: bytes) -> str:
    """What the byte order mark in a file's first four bytes says, else UTF-8. The codec adds and drops no mark."""
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), "utf-8")


def encode_like(original: bytes, text: str) -> bytes:
    """`text` with the encoding, the mark and the first kind of line end of the file that it replaces."""
    before = original.decode(encoding := encoding_of(original), "replace")
    mark, line_end = "\ufeff" * before.startswith("\ufeff"), re.search(r"\r\n?|\n", before)
    return (mark + text.replace("\n", line_end[0] if line_end else "\n")).encode(encoding)


def append_text(folder: "Folder", path: str, text: str, limit: int) -> None:
    """In the file's own encoding, since one in two encodings can be read in neither."""
    start = b""
    if folder.exists(path):
        with folder.open(path) as file:
            start = file.read(4)
    folder.append(path, text.encode(encoding_of(start)), limit)


def is_misnamed(name: str, wanted: str) -> bool:
    """Whether `name` is `wanted` in another letter case, or with the ending that Notepad adds."""
    return name != wanted and name.lower().removesuffix(".txt") == wanted.lower()
