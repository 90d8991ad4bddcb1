"""Encodes and decodes Syrup. It writes the canonical form or Endo's, and reads any key order and whitespace."""

import re
import struct
from dataclasses import dataclass
from typing import Any

from bridges.ocapn.limits import DEFAULT, Limits, ProtocolError

MAX_ODD_KEYS = 256  # Only text is hashed with a secret. Other keys can be chosen to collide, at quadratic cost.
WHITESPACE = b" \t\r\n"
FLOATS = {ord("D"): struct.Struct(">d"), ord("F"): struct.Struct(">f")}

_NUMBER = re.compile(rb"(0(?!-)|[1-9]\d*+)([-+:\"'])")
_CLOSERS = dict(zip(b"[<{#", b"]>}$", strict=True))


class SyrupError(ProtocolError, ValueError):
    """The peer sent something that is not Syrup, or that passes a limit."""


@dataclass(frozen=True, slots=True)
class Symbol:
    name: str


@dataclass(frozen=True, slots=True)
class Record:
    label: Any
    fields: tuple[Any, ...]


def record(label: str, *fields: object) -> Record:
    return Record(Symbol(label), fields)


_VOID = record("void")


def encode(value: object, *, as_endo: bool = False) -> bytes:
    """Encode a value, with None as `<void>` and a tuple as a list.

    The canonical form sorts keys by their encoding, so "b" precedes "aa". Endo hangs up on that: `as_endo` sorts
    string keys as JavaScript does. Goblins reads either.
    Raises TypeError or ValueError for what Syrup cannot carry.
    """
    if isinstance(value, Symbol):
        return b"%d'%s" % (len(data := value.name.encode()), data)
    if isinstance(value, Record):
        return b"<%s%s>" % (encode(value.label), b"".join([encode(each, as_endo=as_endo) for each in value.fields]))
    if isinstance(value, bool):
        return b"t" if value else b"f"
    if isinstance(value, int):
        return b"%d%s" % (abs(value), b"-" if value < 0 else b"+")
    if isinstance(value, (list, tuple)):
        return b"[%s]" % b"".join([encode(each, as_endo=as_endo) for each in value])
    if isinstance(value, bytes):
        return b"%d:%s" % (len(value), value)
    if isinstance(value, str):
        return b'%d"%s' % (len(data := value.encode()), data)
    if isinstance(value, dict):
        keys = sorted(value, key=_utf16 if as_endo and all(isinstance(key, str) for key in value) else encode)
        return b"{%s}" % b"".join([encode(key) + encode(value[key], as_endo=as_endo) for key in keys])
    if isinstance(value, (set, frozenset)):
        return b"#%s$" % b"".join(sorted(map(encode, value)))
    if isinstance(value, float):
        return b"D" + (struct.pack(">d", value) if value == value else b"\x7f\xf8" + bytes(6))
    if value is None:
        return encode(_VOID)
    raise TypeError(f"Syrup cannot carry {type(value).__name__}")


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-be")


def decode(untrusted: bytes, limits: Limits = DEFAULT) -> Any:
    """Read exactly one value."""
    try:
        value, end = _read(untrusted, limits)
    except (IndexError, struct.error):
        raise SyrupError("the value is cut short") from None
    except UnicodeDecodeError:
        raise SyrupError("a string or symbol is not UTF-8") from None
    if untrusted[end:].strip(WHITESPACE):
        raise SyrupError("bytes follow the value")
    return value


def _read(data: bytes, limits: Limits) -> tuple[Any, int]:
    """Parse in a loop with its own stack, so that no input can exhaust Python's."""
    enclosing: list[tuple[int, list[Any]]] = []
    items: list[Any] = []
    closer, at = -1, 0
    for _ in range(limits.tokens):
        first = data[at]
        value: object
        if 48 <= first <= 57:
            value, at = _read_counted(data, at, limits.digits)
        elif first == closer:
            value, at = _compound(closer, items), at + 1
            closer, items = enclosing.pop()
        elif first in _CLOSERS:
            if len(enclosing) >= limits.depth:
                raise SyrupError(f"values nest deeper than {limits.depth}")
            enclosing.append((closer, items))
            closer, items, at = _CLOSERS[first], [], at + 1
            continue
        elif first in b"tf":
            value, at = first == 116, at + 1
        elif first in FLOATS:
            value, at = FLOATS[first].unpack_from(data, at + 1)[0], at + 1 + FLOATS[first].size
        elif first in WHITESPACE:
            at += 1
            continue
        else:
            raise SyrupError(f"no value starts at byte {at}")
        if not enclosing:
            return value, at
        items.append(value)
    raise SyrupError(f"a message has more than {limits.tokens:,} values and brackets")


def _read_counted(data: bytes, at: int, digits: int) -> tuple[object, int]:
    number = _NUMBER.match(data, at, at + digits + 1)
    if number is None:
        raise SyrupError(f"the number at byte {at} is malformed, or has more than {digits} digits")
    size, mark, start = int(number[1]), number[2], number.end()
    if mark == b"+":
        return size, start
    if mark == b"-":
        return -size, start
    if (end := start + size) > len(data):
        raise IndexError
    body = data[start:end]
    return Symbol(body.decode()) if mark == b"'" else body if mark == b":" else body.decode(), end


def _compound(closer: int, items: list[Any]) -> object:
    if closer == 93:  # ]
        return items
    if closer == 62:  # >
        if not items:
            raise SyrupError("a record has no label")
        found = Record(items[0], tuple(items[1:]))
        return found if found.fields or found != _VOID else None
    keys = items if closer == ord("$") else items[::2]
    if sum(not isinstance(key, (str, bytes, Symbol)) for key in keys) > MAX_ODD_KEYS:
        raise SyrupError(f"more than {MAX_ODD_KEYS} keys are not text")
    try:
        table = frozenset(keys) if closer == ord("$") else dict(zip(keys, items[1::2], strict=False))
    except TypeError:
        raise SyrupError("a key holds a list or a dictionary") from None
    if len(table) != len(keys):
        raise SyrupError("a key is repeated, or has no value")
    return table
