"""The interface through which a bridge runs programs. Prime starts each of them in a fresh sandbox."""

import asyncio
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from bridges.run import Run

WORK = "/tmp/work"  # Writable, like all of /tmp, and gone with the sandbox.
HERMES_SKILLS = ".hermes/skills"  # Beneath a command's home, where published skills expect to lie.
PATH = ("/usr/local/bin", "/usr/bin", "/bin")
UNCONFINED = "the Zoo was started with --no-sandbox, so it runs no programs; start it again without that flag"


class Mount(NamedTuple):
    source: Path  # Trusted: links in it are followed.
    target: str
    writable: bool = False
    beneath: str = ""  # A folder under `source`, which is reached through no link.


class Proxy(Protocol):
    """The way out of one sandbox: Prime takes the connections that are made to some addresses of its loopback."""

    addresses: Sequence[tuple[str, int]]

    async def serve(self, listeners: Sequence[socket.socket]) -> None:
        """Serve these sockets until cancelled."""

    def news(self) -> list[str]:
        """Give a sentence for each refusal since the last call, since few programs show the proxy's answer."""


@dataclass(frozen=True)
class Program:
    """A program to run in a sandbox. It sees the system's programs and libraries, its mounts, and nothing else."""

    command: Sequence[str]
    mounts: Sequence[Mount] = ()
    environment: Mapping[str, str] = field(default_factory=dict)  # Shown in no other process's argv or environ.
    directory: str = WORK
    network: bool = False  # The host's, all of it. Without it the sandbox has a loopback of its own.
    proxy: Proxy | None = None  # `Proxies` sets it.
    python: bool = False  # Adds the Zoo's own interpreter and packages, first on the PATH.
    memory_mb: int = 2048  # Real memory, of all its processes together.
    memory_setting: str = ""  # Where the operator can raise that, for the message.
    tasks: int = 1024  # Processes and threads.
    scratch_mb: int = 256
    files: Mapping[str, str] = field(default_factory=dict)  # Small texts to show, by path: read-only and executable.
    # Whether `start` runs it under --no-sandbox too, unconfined. Only for our own code, with mounts at their sources.
    may_run_unconfined: bool = False


@dataclass(frozen=True)
class Finished:
    status: int | None  # None if its time ran out.
    output: str  # Both streams. Of a long one, the start and the end.


class Process(Protocol):
    """A program that runs in a sandbox of its own, with three pipes."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    returncode: int | None

    async def wait(self) -> int:
        """Give its exit status."""


@dataclass(frozen=True)
class Child:
    """A program in a sandbox that stays open."""

    status: asyncio.Future[int]  # Its exit status. Wait for it with `asyncio.wait`, which never cancels it.
    signal: Callable[[int], None]  # Signals it, and all that it started but for what has left its session.


class Sandbox(Protocol):
    """A sandbox that stays open. Its programs share its files, its loopback and its limits."""

    environment: Mapping[str, str]  # All the variables that a program gets by default.
    ended: asyncio.Future[None]

    def spawn(
        self, command: Sequence[str], descriptors: Mapping[int, int], environment: Mapping[str, str] | None = None
    ) -> Child:
        """Start a program, by default with the sandbox's environment.

        `descriptors` gives one of the caller's for each number that the program has open. The caller closes its own.
        """

    def news(self) -> list[str]:
        """Give a sentence for each limit that was met since the last call."""

    def activity(self) -> object:
        """Give None if no program is alive in it. Else give a value that is the same later only if none has run."""

    def end(self, why: str) -> None:
        """Kill all that runs in it, for a limit that `news` will name."""


class Sandboxes(Protocol):
    """Runs programs, each in a fresh sandbox. Under `--no-sandbox`, each method raises `Denied`, but see `Program`."""

    enforced: bool

    def start(self, program: Program) -> AbstractAsyncContextManager[Process]:
        """Start a program with three pipes.

        The caller must drain stderr too. No process of the sandbox outlives the block. If the program was killed for a
        limit, the block ends with a `ZooError` that says so.
        """

    def open(self, program: Program) -> AbstractAsyncContextManager[Sandbox]:
        """Open a sandbox for several programs. No process of it outlives the block. `program.command` is not run."""

    async def run(self, program: Program, seconds: float, *, input: bytes = b"", keep: int = 20_000) -> Finished:
        """Run a program to its end, and keep `keep` bytes of its output."""


class Proxies(Protocol):
    """Adds the proxy to a program: variables, certificates and listeners. It lasts as long as the sandbox."""

    async def for_run(self, program: Program, run: Run) -> Program:
        """Let a program use the run's `network` grant, as that stands at each request. Without one it stays offline."""

    async def for_list(self, program: Program, holder: str, entries: Sequence[str], setting: str) -> Program:
        """Let a program do what the entries of a setting allow unasked. The audit log names `holder`.

        Its requests go through the operator's own proxy, if the environment names one.
        """

    def placeholder(self, secret: str, entries: Sequence[str]) -> str | None:
        """Give what such a program holds in place of a secret that is bound to a host, or None if there is no such.

        Raises `ZooError` if the proxy would not attach it to any request that the entries allow.
        """
