"""Where public connections wait until they show that they hold something. No I/O."""

from collections import Counter
from typing import Generic, TypeVar

T = TypeVar("T")


class Lobby(Generic[T]):
    """It turns nobody away, or strangers could fill it and shut out every holder, who needs only a moment in it."""

    def __init__(self, places: int) -> None:
        self._places = places
        self._waiting: dict[T, str] = {}  # Oldest first, each with its address.

    def enter(self, visitor: T, address: str) -> T | None:
        """Returns who must go to make room: the oldest from the address that has the most."""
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
