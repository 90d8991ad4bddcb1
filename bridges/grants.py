"""Who holds what."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Grant:
    holder: str
    cap: str
    scope: Any
    approve: frozenset[str] = frozenset()  # Capabilities and methods whose calls wait for the operator.

    def needs_approval(self, method: str) -> bool:
        return self.cap in self.approve or method in self.approve


class Grants:
    def __init__(self) -> None:
        self._held: dict[str, dict[str, Grant]] = {}

    def configure(self, caps_by_holder: Mapping[str, Mapping[str, Any]]) -> None:
        """Take each holder's `caps` table from the settings."""
        self._held = {
            holder: {
                cap: Grant(holder, cap, scope, frozenset(caps.get("approve", ())))
                for cap, scope in caps.items()
                if scope and cap != "approve"
            }
            for holder, caps in caps_by_holder.items()
        }

    def held(self, holder: str) -> Mapping[str, Grant]:
        return self._held.get(holder, {})

    def scope(self, holder: str, cap: str) -> Any:
        grant = self.held(holder).get(cap)
        return grant.scope if grant else None
