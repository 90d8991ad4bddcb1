"""Joins a server's client to its server: to a program's pipes, or to an HTTP server's hosts.

A program and its client each have a sandbox of their own. Each link ends with a `ZooError` if it knows why it failed.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bridges.host.pipes import last_words
from bridges.host.sandboxes import Mount, Program, Sandboxes
from bridges.host.workers import worker_program
from bridges.mcp.calls import BLOCK_BYTES, KEEP, READ, WRITE, Target
from bridges.mcp.login import Login, Tokens
from bridges.mcp.tunnels import Tunnels
from bridges.ocapn.vat import Behaviour
from identities.secrets import Mask
from zoolib.errors import ZooError

EXIT_SECONDS = 2  # From the end of a program's output to its exit.
MASKED_LOGINS = 32  # The latest, beside the first. A server may echo the token with which its session began.
_WORKER = "bridges.mcp.worker.start"


@dataclass(frozen=True)
class Link:
    client: Program
    target: Target
    served: Mapping[str, Behaviour]  # What the client may ask of Prime.
    mask: Mask = field(default_factory=Mask)  # Of this login alone, so that Prime's does not grow with every refresh.


@asynccontextmanager
async def to_program(sandboxes: Sandboxes, name: str, program: Program) -> AsyncIterator[Link]:
    async with sandboxes.start(program) as process:
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        reading = asyncio.Lock()

        async def read(_: None) -> bytes:
            async with reading:
                return await stdout.read(BLOCK_BYTES)

        async def write(block: bytes) -> None:
            if not stdin.is_closing():
                stdin.write(block)
                with suppress(ConnectionError):  # The end of its output tells of that.
                    await stdin.drain()

        complaint = asyncio.ensure_future(last_words(stderr))
        try:
            yield Link(worker_program(_WORKER), Target(name), READ.handler(read) | WRITE.handler(write))
            if stdout.at_eof() and (await asyncio.wait([complaint], timeout=EXIT_SECONDS))[0]:
                raise ZooError(f"it ended with status {await process.wait()}: {await complaint or 'it said nothing'}")
        finally:
            complaint.cancel()


@asynccontextmanager
async def to_url(
    sandboxes: Sandboxes, name: str, url: str, login: Login | None, keep: Callable[[Login], Awaitable[None]]
) -> AsyncIterator[Link]:
    tunnels = Tunnels([url, login.token_url] if login and login.refresh else [url])
    mask, recent = Mask(), [login] if login else []
    mask.learn(_secrets_of(recent))

    async def renew(tokens: Tokens) -> None:
        if not (login and login.refresh):
            raise ZooError("there is no login to refresh")
        mask.forget(_secrets_of(recent))
        recent.append(login.renewed(tokens))
        del recent[1:-MASKED_LOGINS]
        mask.learn(_secrets_of(recent))
        await keep(recent[-1])

    target = Target(name, url, login, tunnels.ports if sandboxes.enforced else None)
    yield Link(web_client(tunnels if sandboxes.enforced else None), target, KEEP.handler(renew), mask)
    if news := tunnels.news():
        raise ZooError(f"it cannot be reached ({news[0]}); start it, or correct its URL")


def web_client(tunnels: Tunnels | None) -> Program:
    """Describe a client that trusts the operator's roots. Without tunnels it has the host's network and proxy."""
    named = {name: os.environ.get(name, "") for name in ("SSL_CERT_FILE", "SSL_CERT_DIR")}
    roots = {name: os.path.realpath(path) for name, path in named.items() if os.path.exists(path)}
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy") and not tunnels}
    program = worker_program(_WORKER)
    return replace(
        program,
        mounts=[Mount(Path(path), path) for path in roots.values()],
        environment={**program.environment, **roots, **proxies},
        network=not tunnels,
        proxy=tunnels,
        may_run_unconfined=True,
    )


def _secrets_of(logins: list[Login]) -> list[str]:
    return [secret for login in logins for secret in (login.access, login.refresh, login.client_secret)]
