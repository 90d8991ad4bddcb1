"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Json


class RlApi(ControlApi, Protocol):
    async def rollout(self, soul: str, task: str, case: int = 0) -> Json:
        """A whole episode, with the case's own prompts."""
