"""Syrup, OCapN's encoding. We write the canonical form, and read any key order."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 64
MAX_DIGITS = 1024

_NUMBER = re.compile(rb"(0|[1-9]\d{0,%d})([-+:\"'])" % (MAX_DIGITS - 1))
_CLOSERS = dict(zip(b"[<{#", b"]>}$", strict=True))
_DOUBLE = struct.Struct(">d")


class SyrupError(ValueError):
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


def _refuse(value: object) -> object:
    raise TypeError(f"Syrup cannot carry {type(value).__name__}")


def encode(value: object, describe: Callable[[object], object] = _refuse) -> bytes:
    """`describe` turns anything that is not plain data, such as a reference, into data."""
    match value:
        case bool():
            return b"t" if value else b"f"
        case int():
            return b"%d%s" % (abs(value), b"-" if value < 0 else b"+")
        case bytes():
            return b"%d:%s" % (len(value), value)
        case str():
            return b'%d"%s' % (len(data := value.encode()), data)
        case Symbol():
            return b"%d'%s" % (len(data := value.name.encode()), data)
        case Record():
            return b"<%s>" % b"".join([encode(item, describe) for item in (value.label, *value.fields)])
        case list() | tuple():
            return b"[%s]" % b"".join([encode(item, describe) for item in value])
        case dict():
            pairs = sorted((encode(key, describe), encode(item, describe)) for key, item in value.items())
            return b"{%s}" % b"".join(key + item for key, item in pairs)
        case set() | frozenset():
            return b"#%s$" % b"".join(sorted(encode(item, describe) for item in value))
        case float():
            return b"D" + _DOUBLE.pack(value)
        case None:
            return b"<4'void>"
    return encode(describe(value), describe)


def decode(untrusted: bytes, revive: Callable[[Record], object] = lambda record: record) -> Any:
    """Read exactly one value. `revive` sees each record, innermost first, and may replace it."""
    try:
        value, end = _read(untrusted, 0, 0, revive)
    except (IndexError, struct.error):
        raise SyrupError("the value is cut short") from None
    except (UnicodeDecodeError, TypeError) as error:
        raise SyrupError(f"bad text or key: {error}") from None
    if end != len(untrusted):
        raise SyrupError("bytes follow the value")
    return value


def _read(data: bytes, at: int, depth: int, revive: Callable[[Record], object]) -> tuple[Any, int]:
    first = data[at]
    if first in _CLOSERS:
        if depth >= MAX_DEPTH:
            raise SyrupError(f"values nest deeper than {MAX_DEPTH}")
        items, at = [], at + 1
        while data[at] != _CLOSERS[first]:
            item, at = _read(data, at, depth + 1, revive)
            items.append(item)
        return _compound(first, items, revive), at + 1
    if number := _NUMBER.match(data, at):
        size, mark, at = int(number[1]), number[2], number.end()
        if mark in b"+-":
            return size if mark == b"+" else -size, at
        if at + size > len(data):
            raise IndexError
        body = data[at : at + size]
        return body if mark == b":" else body.decode() if mark == b'"' else Symbol(body.decode()), at + size
    if first in b"tf":
        return first == ord("t"), at + 1
    if first == ord("D"):
        return _DOUBLE.unpack_from(data, at + 1)[0], at + 9
    raise SyrupError(f"no value starts at byte {at}")


def _compound(opener: int, items: list[Any], revive: Callable[[Record], object]) -> object:
    if opener == ord("["):
        return items
    if opener == ord("<"):
        found = Record(items[0], tuple(items[1:]))
        return None if found == record("void") else revive(found)
    if opener == ord("#"):
        return frozenset(items)
    table = dict(zip(items[::2], items[1::2], strict=False))
    if 2 * len(table) != len(items):
        raise SyrupError("a dictionary has a repeated key, or a key with no value")
    return table
