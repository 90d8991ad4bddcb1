"""A signal as JSON. Commands import this, so it needs the standard library alone."""

from collections.abc import Mapping
from typing import Any, TypedDict

SignalJson = TypedDict(
    "SignalJson",
    {
        "signal": str,
        "from": str,
        "to": str,
        "timestamp": int,
        "data": dict[str, Any],
        "id": str,
        "thread": str,
        "hops": int,
        "private": bool,
        "verified": bool,
        "event": Mapping[str, object] | None,
    },
)
