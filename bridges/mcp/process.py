"""One life of a server's client: its process, and the link to its server."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import Context
from typing import TypeVar

from bridges.host.sandboxes import Sandboxes
from bridges.host.worker_calls import WorkerCall
from bridges.host.workers import run_worker
from bridges.mcp.calls import CLOSE, OPEN, Target
from bridges.mcp.links import Link
from bridges.ocapn.vat import Ref
from bus.labels import NONE
from identities.secrets import Mask
from zoolib.aio import first
from zoolib.errors import ZooError

A = TypeVar("A")
R = TypeVar("R")
CLOSE_SECONDS = 2
REFRESH_SECONDS = 40  # A refresh token may work only once, so a client that ends may first finish a refresh.

Connect = Callable[[], AbstractAsyncContextManager[Link]]


class ClientProcess:
    def __init__(self, sandboxes: Sandboxes, connect: Connect) -> None:
        self.mask = Mask()
        self.told = NONE  # The labels of all that its server has been told in this life.
        self.writes_outside = False  # Whether the files that its server writes get that label.
        self._worker: asyncio.Future[Ref] = asyncio.get_running_loop().create_future()
        self._stopping = asyncio.Event()
        # With no context it is in no soul's lane. It gives why it failed, or "" if it was stopped.
        self.life = asyncio.create_task(self._live(sandboxes, connect), context=Context())

    async def until_ready(self) -> Ref:
        await asyncio.wait([self._worker, self.life], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        if self.life.done():
            raise ZooError(self.life.result() or "its client has ended")
        return self._worker.result()

    async def ask(self, call: WorkerCall[A, R], arguments: A) -> R:
        """Make a call. A failure ends the process, and its text is untrusted and unmasked."""
        try:
            return await call.call(await self.until_ready(), arguments)
        except ZooError as error:
            self.stop()
            raise ZooError(await asyncio.shield(self.life) or str(error)) from None

    def stop(self) -> None:
        self._stopping.set()

    async def _live(self, sandboxes: Sandboxes, connect: Connect) -> str:
        try:
            async with connect() as link:
                self.mask = link.mask
                return await run_worker(
                    sandboxes,
                    link.client,
                    link.served,
                    lambda worker: first(self._attend(worker, link.target), self._deadline(link.target)),
                )
        except (ZooError, OSError) as error:
            return str(error)

    async def _attend(self, worker: Ref, target: Target) -> str:
        with suppress(ZooError):
            await OPEN.call(worker, target)
            self._worker.set_result(worker)
            await self._stopping.wait()
            await CLOSE.call(worker, None)
            return ""
        return await asyncio.Future[str]()  # It has died, and its last words will say why.

    async def _deadline(self, target: Target) -> str:
        await self._stopping.wait()
        if self._worker.done():
            await asyncio.sleep(REFRESH_SECONDS if target.login and target.login.refresh else CLOSE_SECONDS)
        return ""
