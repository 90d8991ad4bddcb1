"""Holds public connections until they show a sturdyref or a gift. It does no I/O."""

from collections import Counter
from typing import Generic, TypeVar

T = TypeVar("T")


class Lobby(Generic[T]):
    """Admits every newcomer, and drops an older one for it.

    If it turned newcomers away, strangers could fill it and shut out every holder, who needs only a moment in it.
    """

    def __init__(self, places: int) -> None:
        self._places = places
        self._waiting: dict[T, str] = {}  # Oldest first, each with its address.

    def enter(self, visitor: T, address: str) -> T | None:
        """Admit a visitor, and return who must go to make room: the oldest from the address that has the most."""
        self._waiting[visitor] = address
        if len(self._waiting) <= self._places:
            return None
        crowds = Counter(self._waiting.values())
        self.leave(ousted := max(self._waiting, key=lambda each: crowds[self._waiting[each]]))
        return ousted

    def leave(self, visitor: T) -> None:
        self._waiting.pop(visitor, None)

    def __contains__(self, visitor: object) -> bool:
        return visitor in self._waiting
