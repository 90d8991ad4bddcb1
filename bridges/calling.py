"""How a bridge call looks on CapTP: a method symbol and JSON in a byte string, answered the same way.

JSON, because it is the one form of structured data on which Goblins and Endo agree. A refusal breaks
the promise with `['denied "why"]`, and any other failure with `['failed "why"]`.
"""

from collections.abc import Awaitable
from typing import Any

from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Broken, Ref
from identities.errors import ZooError, error_of
from identities.text import parse_json, to_json

POWERBOX = b"powerbox"  # No secret: the socket says who is asking.
MAX_JSON_BYTES = 6 << 20


def pack(value: object) -> bytes:
    data = to_json(value).encode(errors="replace")
    if len(data) > MAX_JSON_BYTES:
        raise ZooError(f"a call or its result may have {MAX_JSON_BYTES:,} bytes of JSON")
    return data


def unpack(untrusted: object) -> Any:
    if not isinstance(untrusted, bytes):
        raise ZooError("arguments and results travel as JSON in a byte string")
    return parse_json(untrusted)


async def call(target: Ref, method: str, arguments: object, *references: Ref) -> Any:
    """The caller's side."""
    try:
        return unpack(await target.send(Symbol(method), pack(arguments), *references))
    except Broken as broken:
        match broken.reason:
            case [Symbol(kind), str(message)]:
                raise error_of(kind, message) from None
        raise ZooError(f"{method} failed: {str(broken.reason)[:200]}") from None


async def answer(work: Awaitable[object]) -> bytes:
    """The callee's side."""
    try:
        return pack(await work)
    except ZooError as error:
        raise Broken([Symbol(error.kind), str(error).encode(errors="replace").decode()]) from None
