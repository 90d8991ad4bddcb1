"""How a bridge call looks on CapTP: a method symbol and JSON in a byte string, answered the same way.

JSON, because it is the one form of structured data on which Goblins and Endo agree. A refusal breaks
the promise with `['denied "why"]`, and any other failure with `['failed "why"]`.
"""

import re
from collections.abc import Awaitable
from itertools import islice
from typing import Any

from bridges.ocapn.syrup import Record, Symbol
from bridges.ocapn.vat import Broken, Ref
from zoolib.errors import ZooError, error_of
from zoolib.text import one_line, parse_json, to_json

POWERBOX = b"powerbox"  # No secret: the socket says who is asking.
MAX_JSON_BYTES = 6 << 20
MAX_JSON_VALUES = 200_000  # Parsed, each costs far more time and memory than its few bytes.
_MARKS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{,]', re.DOTALL)  # A whole string, or the start of a value.


def pack(value: object) -> bytes:
    data = to_json(value).encode(errors="replace")
    if len(data) > MAX_JSON_BYTES:
        raise ZooError(f"a call or its result may have {MAX_JSON_BYTES:,} bytes of JSON")
    return data


def unpack(untrusted: object) -> Any:
    if not isinstance(untrusted, bytes):
        raise ZooError("arguments and results travel as JSON in a byte string")
    if len(untrusted) > MAX_JSON_VALUES and any(islice(_MARKS.finditer(untrusted), MAX_JSON_VALUES, None)):
        raise ZooError(f"a call or its result may have about {MAX_JSON_VALUES:,} values")
    return parse_json(untrusted.decode(errors="replace"))  # As bytes it could be UTF-16, which that count misreads.


async def call(target: Ref, method: str, arguments: object, *references: Ref | bytes) -> Any:
    """Call a method of a remote object, and give its result or raise its error."""
    try:
        return unpack(await target.send(Symbol(method), pack(arguments), *references))
    except Broken as broken:
        raise error_from(method, broken.reason) from None


def emit_to(listener: Ref | None, part: object) -> None:
    """Send a part of a call's result ahead, if its caller listens."""
    if listener:
        listener.send_only(pack(part))


def error_from(method: str, untrusted_reason: object) -> ZooError:
    """Turn the reason of a broken promise into an error.

    It reads our own reasons, and the error records of Endo and Goblins.
    """
    match untrusted_reason:
        case [Symbol(kind), str(message)]:
            return error_of(kind, message)
        case Record(Symbol("desc:error"), (str(message),)) | str(message) | Symbol(message):
            return ZooError(f"{method} failed: {one_line(message)}")
    return ZooError(f"{method} failed, and its vat gave no reason")


async def answer(work: Awaitable[object]) -> bytes:
    """Pack the result of a call for its caller, or break the promise with its error."""
    try:
        return pack(await work)
    except ZooError as error:
        raise Broken([Symbol(error.kind), str(error).encode(errors="replace").decode()]) from None
