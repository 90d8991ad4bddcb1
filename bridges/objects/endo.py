"""Spells the two JSON values that no one spelling carries to both Goblins and Endo.

Goblins drops a call that holds `<null>`, and Endo reads `<void>` as `undefined`. Endo hangs up on a negative zero.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from bridges.ocapn.captp import Session
from bridges.ocapn.syrup import Record, Symbol, record
from bridges.ocapn.vat import Broken


def for_endo(value: object) -> object:
    match value:
        case None:
            return record("null")
        case float():
            return value or 0.0
        case list():
            return [for_endo(item) for item in value]
        case dict():
            return {key: for_endo(item) for key, item in value.items()}
    return value


def has_two_spellings(message: Sequence[object]) -> bool:
    return any(repr(for_endo(value)) != repr(value) for value in message)  # The two zeros are equal, but print apart.


class Dialects:
    """Finds out which peers are Endo. A hello does not say, but the form of an error does."""

    def __init__(self) -> None:
        self._is_endo = WeakKeyDictionary[Session, bool]()

    async def is_endo(self, session: Session) -> bool:
        if session not in self._is_endo:
            reason = None
            try:
                await session.fetch(b"is-this-endo")
            except Broken as broken:
                reason = broken.reason
            self._is_endo[session] = isinstance(reason, Record) and reason.label == Symbol("desc:error")
        return self._is_endo[session]
