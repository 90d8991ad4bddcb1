"""Declares how a bridge runs a helper's process, which Prime starts for it."""

from collections.abc import Sequence
from typing import Protocol

from bridges.authority.gate import Gate
from bridges.host.messages import Json
from bridges.host.result import Result
from bridges.run import Run


class HelperProcess(Protocol):
    async def perform(self, id: str, prompt: str) -> Result:
        """Take one turn, and return once the process is gone. End it with `run.abort`, not by cancelling."""


class NewHelper(Protocol):
    def __call__(self, program: str, run: Run, persona: str, history: Sequence[Json], gate: Gate) -> HelperProcess:
        """Prepare a process whose calls go through `gate`. `program` is its name in supervisord."""
