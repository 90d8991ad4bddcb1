"""One grant. A call must pass the limits of its grant and of every ancestor, and counts against them all,
so nothing that is derived can outdo or outlive its source.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from bridges.authority.limits import Limits, Rate
from bridges.host.authority import ShownGrant
from zoolib.database import Row
from zoolib.errors import Denied
from zoolib.text import to_json


@dataclass(eq=False)
class Grant:
    id: int
    holder: str
    cap: str
    scope: Any
    giver: str
    limits: Limits = field(default_factory=Limits)
    parent: "Grant | None" = None
    preapproved: bool = False  # The operator has said yes to its calls beforehand.
    used: int = 0
    recent: list[float] = field(default_factory=list)  # When the calls that its rate counts were made.
    ended: str | None = None  # Revoked or expired. A grant that is only spent lets its last call finish.

    def lineage(self) -> Iterator["Grant"]:
        yield self
        if self.parent:
            yield from self.parent.lineage()

    @property
    def root(self) -> "Grant":
        return self.parent.root if self.parent else self

    @property
    def uses_left(self) -> int | None:
        return min((g.limits.uses - g.used for g in self.lineage() if g.limits.uses is not None), default=None)

    @property
    def until(self) -> float | None:
        return min((g.limits.until for g in self.lineage() if g.limits.until is not None), default=None)

    @property
    def state(self) -> str:
        return self.ended or ("spent" if self.uses_left == 0 else "live")

    @property
    def is_metered(self) -> bool:
        """Whether it has a limit other than time."""
        return any(replace(grant.limits, until=None) for grant in self.lineage())

    @property
    def is_timed(self) -> bool:
        return self.limits.until is not None or self.limits.rate is not None

    def has_method(self, name: str) -> bool:
        return all(g.limits.methods is None or name in g.limits.methods for g in self.lineage())

    def check_rate(self, now: float) -> None:
        for grant in self.lineage():
            rate = grant.limits.rate
            if rate and len(grant.recent) >= rate.calls and (wait := grant.recent[0] + rate.seconds - now) > 0:
                raise Denied(f"the grant of {self.cap} has a rate of {rate}; the next call can come in {wait:.0f} s")

    def __str__(self) -> str:
        return f"grant {self.id} from {self.giver}: {to_json(self.scope)} {self.limits}".strip()

    def as_row(self) -> Row:
        limits = self.limits
        methods = None if limits.methods is None else sorted(limits.methods)
        return {name: getattr(self, name) for name in ("holder", "cap", "giver", "preapproved")} | {
            "scope": to_json(self.scope),
            "parent": self.parent and self.parent.id,
            "limits": to_json([methods, limits.uses, limits.until, limits.rate]),
        }

    @classmethod
    def from_row(cls, row: Row, parent: "Grant | None") -> "Grant":
        methods, uses, until, rate = json.loads(row["limits"])
        limits = Limits(None if methods is None else frozenset(methods), uses, until, rate and Rate(*rate))
        terms = (row["holder"], row["cap"], json.loads(row["scope"]), row["giver"], limits, parent)
        return cls(row["id"], *terms, bool(row["preapproved"]), row["used"], json.loads(row["recent"]))


def shown(grant: Grant) -> ShownGrant:
    limits = grant.limits
    return {
        "id": grant.id,
        "soul": grant.holder,
        "cap": grant.cap,
        "scope": grant.scope,
        "from": grant.giver,
        "parent": grant.parent.id if grant.parent else None,
        "state": grant.state,
        "limits": str(limits),
        "methods": None if limits.methods is None else sorted(limits.methods),
        "uses_left": grant.uses_left,
        "expires": grant.until,
        "rate": str(limits.rate) if limits.rate else None,
        "preapproved": grant.preapproved,
    }
