"""Spares a live page the work of making again what it already has."""

import hashlib
from collections.abc import Callable
from typing import Generic, NotRequired, TypedDict, TypeVar

T = TypeVar("T")


class Versioned(TypedDict, Generic[T]):
    version: str
    value: NotRequired[T]


def unless_seen(seen: str, source: object, make: Callable[[], T]) -> Versioned[T]:
    """Make a value, unless `seen` says that the page has the one that was made from this `source`."""
    version = hashlib.sha256(ascii(source).encode()).hexdigest()[:16]
    return {"version": version} if version == seen else {"version": version, "value": make()}
