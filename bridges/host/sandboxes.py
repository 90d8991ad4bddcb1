"""The interface through which a bridge runs programs. Prime starts each of them in a fresh sandbox."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

WORK = "/tmp/work"  # Writable, like all of /tmp, and gone with the sandbox.
UNCONFINED = "the Zoo was started with --no-sandbox, so it runs no programs; start it again without that flag"


class Mount(NamedTuple):
    source: Path  # Trusted: links in it are followed.
    target: str
    writable: bool = False
    beneath: str = ""  # A folder under `source`, which is reached through no link.


@dataclass(frozen=True)
class Program:
    """A program to run in a sandbox. It sees the system's programs and libraries, its mounts, and nothing else."""

    command: Sequence[str]
    mounts: Sequence[Mount] = ()
    environment: Mapping[str, str] = field(default_factory=dict)  # Shown in no other process's argv or environ.
    directory: str = WORK
    network: bool = False  # The host's, all of it.
    python: bool = False  # Adds the Zoo's own interpreter and packages, first on the PATH.
    memory_mb: int = 2048  # Address space, for each process.
    scratch_mb: int = 256


@dataclass(frozen=True)
class Finished:
    status: int | None  # None if its time ran out.
    output: str  # Both streams. Of a long one, the start and the end.


class Sandboxes(Protocol):
    """Runs programs, each in a fresh sandbox. Under `--no-sandbox`, both methods raise `Denied`."""

    enforced: bool

    def start(self, program: Program) -> AbstractAsyncContextManager[asyncio.subprocess.Process]:
        """Start a program with three pipes.

        The caller must drain stderr too. No process of the sandbox outlives the block.
        """

    async def run(self, program: Program, seconds: float, *, input: bytes = b"", keep: int = 20_000) -> Finished:
        """Run a program to its end, and keep `keep` bytes of its output."""
