"""The JSON that the dashboard's queries give to its page and to the metrics."""

from typing import TypedDict

from bridges.host.authority import HolderEntry
from bridges.host.messages import Outcome
from bridges.host.status import SoulStatus


class MeasuredSoul(SoulStatus):
    memory_bytes: int | None


class Holders(TypedDict, total=False):
    """Who holds what. It is empty if nothing has changed since the version that the page has."""

    version: str
    holders: list[HolderEntry]


class RunCount(TypedDict):
    soul: str
    outcome: Outcome
    runs: int


class Totals(TypedDict):
    counted: dict[str, int]  # By table, the rows that it has ever had.
    runs_24h: list[RunCount]
