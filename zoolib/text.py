"""Text from outside: decoding it as people save it, parsing it within bounds, and showing it safely."""

import codecs
import json
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from zoolib.errors import ZooError

MAX_DEPTH = 32

# Controls other than tab and newline, bidirectional overrides, halves of surrogate pairs, and the operators and tags
# that can carry a hidden text. Joiners and marks of direction stay, since ordinary writing needs them.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2061-\u2069\u2028\u2029\ud800-\udfff\U000e0000-\U000e007f]+"
)
_MARKS = re.compile("^\ufeff+", re.MULTILINE)  # Files that were joined have one at the start of each.
_CUT = re.compile(r"(?<=.)\n\[cut at the limit of [0-9,]+ characters]\Z", re.DOTALL)
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
_BYTE_ORDER_MARKS = {  # The first two of UTF-32's bytes are UTF-16's mark, so it comes first.
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def mark_of(saved: bytes) -> tuple[bytes, str]:
    """Give a file's byte order mark, if it has one, and the encoding of what follows."""
    return next((each for each in _BYTE_ORDER_MARKS.items() if saved.startswith(each[0])), (b"", "utf-8"))


def to_text(untrusted: bytes, errors: str = "strict") -> str:
    """Turn a file's bytes into text, with its line ends as they are. It is UTF-8, or what its byte order mark says."""
    marked = json.detect_encoding(untrusted)  # It names a byte order only where it found no mark, and is guessing.
    try:
        return untrusted.decode("utf-8" if marked.endswith(("-le", "-be")) else marked, errors)
    except UnicodeDecodeError as error:
        line = len((untrusted[: error.start] + b".").splitlines())
        raise ZooError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None


def decode(untrusted: bytes) -> str:
    """Give the text of a file that a person saved, with plain line ends. A binary file is refused."""
    if "\x00" in (text := to_text(untrusted)):
        raise ZooError("it holds NUL bytes, so it is binary or UTF-16 with no mark; save it as UTF-8")
    return plain_lines(text)


def plain_lines(text: str) -> str:
    """Give text with plain line ends, and with no byte order mark at the start of a line."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _MARKS.sub("", text) if "\ufeff" in text else text


def lines_of(text: str) -> list[str]:
    """Split text into lines that keep their ends. Unlike `splitlines`, it takes no form feed or the like for one."""
    *ended, last = text.split("\n")
    return [f"{line}\n" for line in ended] + ([last] if last else [])


def visible(text: str) -> str:
    """Spell out every character that could steer a terminal or hide its neighbours."""
    return _INVISIBLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 200) -> str:
    line = visible(" ".join(text[: limit * 4].split()))
    return line if len(line) <= limit and not text[limit * 4 :].strip() else line[: limit - 1] + "…"


def cut(text: str, limit: int) -> str:
    """Give the start of a text, with a note if there was more."""
    return text if len(text) <= limit else f"{text[:limit]}\n[cut at the limit of {limit:,} characters]"


def not_yet_shown(reply: str, streamed: str) -> str:
    """Give the part of a reply that did not stream, such as what a duty or the Zoo added after the model's words."""
    lines, shown = reply.strip().split("\n"), streamed.rstrip()
    if _CUT.sub("", reply).strip() in streamed:
        return ""
    if not shown:
        return reply
    for count in range(len(lines) - 1, 0, -1):
        if shown.endswith("\n".join(lines[:count]).rstrip()):
            return "\n".join(lines[count:])
    return reply


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 5, total: int | None = None) -> str:
    """List the first names, and count the rest. `total` is for a list that has been cut already."""
    rest = (len(names) if total is None else total) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def dollars(amount: float) -> str:
    """Spell an amount. Below ten cents it has more digits, since one call often costs a fraction of a cent."""
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${max(amount, 0.0001):.4f}"


def to_json(value: object) -> str:
    return _COMPACT.encode(value)


def parse_json(untrusted: str | bytes) -> Any:
    """Parse JSON that every one of our wires and stores can carry. The caller bounds its size."""
    try:
        value = json.loads(untrusted, parse_constant=_refuse_constant)
    except RecursionError:
        raise ZooError(f"the JSON nests deeper than {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise ZooError(f"not valid JSON: {error}") from None
    check_plain(value)
    return value


def fits_64_bits(number: int) -> bool:
    return -(2**63) <= number < 2**63


def check_plain(value: object, depth: int = 0) -> None:
    """Refuse what JSON, msgpack or SQLite would choke on."""
    if depth > MAX_DEPTH:
        raise ZooError(f"the JSON nests deeper than {MAX_DEPTH} levels")
    if isinstance(value, str):
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise ZooError("a string holds half of a surrogate pair; write the whole character")
    elif isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise ZooError("an object's keys must be strings")
            check_plain(key, depth)
            check_plain(item, depth + 1)
    elif isinstance(value, list):
        for item in value:
            check_plain(item, depth + 1)
    elif isinstance(value, int):
        if not fits_64_bits(value):
            raise ZooError("a whole number needs more than 64 bits; write it as a string")
    elif isinstance(value, float):
        if value - value != 0:
            raise ZooError("a number is not finite; write it as a string")
    elif value is not None:
        raise ZooError(f"JSON cannot hold a value of type {type(value).__name__}")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON number")
