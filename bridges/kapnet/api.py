"""The control methods of this bridge, which the command line calls."""

from typing import Protocol, TypedDict

from bridges.host.control import ControlApi
from bridges.host.messages import Json
from bridges.host.status import KapnetStatus


class BestKnot(TypedDict):
    id: str
    work: int
    txxms: int
    height: int


class TiedKnot(BestKnot):
    new: bool  # False if the best knot covered every TXXM already.


class BraidSummary(TypedDict):
    txxms: int
    orphans: int
    tips: list[str]
    knot: BestKnot | None


class BraidStatus(BraidSummary, KapnetStatus):
    digest: str


class Submitted(TypedDict):
    id: str
    state: str  # `accepted`, `known` or `orphan`.
    parents: list[str]


class Txxm(TypedDict):
    id: str
    author: str
    timestamp: int
    type: str | None
    parents: list[str]
    data: object


class QueryTerms(TypedDict, total=False):
    id: str | None
    type: str | None
    limit: int


class QueryResult(BraidSummary):
    latest: list[Txxm]


class KapnetApi(ControlApi, Protocol):
    async def kapnet_status(self) -> BraidStatus:
        """Describe the braid, its daemon, and whether each peer has the same braid."""

    async def kapnet_submit(self, type: str, data: Json, parents: list[str] | None = None) -> Submitted:
        """Add a TXXM under the operational key. With no `parents`, it joins the oldest tips."""

    async def kapnet_query(self, type: str | None = None, limit: int = 20) -> list[Txxm]:
        """Give the latest TXXMs, oldest first."""

    async def kapnet_knot(self) -> TiedKnot:
        """Tie a knot over the present tips, unless the best knot covers them already."""
