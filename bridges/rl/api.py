"""The control methods of this bridge, which the command line calls."""

from typing import Protocol, TypedDict

from bridges.host.control import ControlApi
from bridges.host.messages import Trajectory


class Score(TypedDict):
    score: float  # From 0 to 1.
    checks: list[bool]  # Whether each check of the case passed.


class Rollout(Trajectory, Score):
    """A finished episode."""

    soul: str
    task: str
    case: int
    error: str | None
    tokens: int


class RlApi(ControlApi, Protocol):
    async def rollout(self, soul: str, task: str, case: int = 0) -> Rollout:
        """Play a whole episode with the case's own prompts, and score it."""
