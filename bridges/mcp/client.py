"""Prime's end of one server's client. It starts on demand, makes one call at a time, and ends when idle or in doubt."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from bridges.mcp.api import Definition, Illustrated
from bridges.mcp.calls import CALL, LIST, MAX_RESULT_CHARS, TOOLS_AT_ONCE, TOOLS_FROM, ToolCall
from bridges.mcp.process import ClientProcess
from identities.secrets import Mask
from zoolib.backoff import nth
from zoolib.clock import Clock
from zoolib.errors import ZooError
from zoolib.text import cut, one_line

IDLE_SECONDS = 300
START_SECONDS = 120  # For the client, which `timeout_seconds` does not count.
RETRY_SECONDS = (0, 0, 2, 10, 30)  # After each start in a row that got no list of tools.

Tools = dict[str, Definition]


class Unreachable(ZooError):
    """The server failed, rather than one of its tools."""


@dataclass(eq=False)
class Client:
    name: str
    seconds: float
    start: Callable[[], ClientProcess]
    clock: Clock
    mask: Mask

    def __post_init__(self) -> None:
        self._lock = asyncio.Lock()
        self._process: ClientProcess | None = None
        self._tools: Tools = {}
        self._idle: asyncio.TimerHandle | None = None
        self._is_retired = False
        self._failures, self._retry_at, self._fault = 0, 0.0, ""

    async def tools(self) -> Tools:
        """List the tools for the operator, who need not wait for a retry."""
        async with self._in_use() as limit:
            await self._list(limit)
            return self._tools

    async def call(self, call: ToolCall, check: Callable[[Tools, ClientProcess], None]) -> str | Illustrated:
        """Call a tool, and return its result. `check` sees the server's current list of tools first, and may refuse."""
        async with self._in_use() as limit:
            if (wait := self._retry_at - self.clock.steady()) > 0:
                raise Unreachable(f"{self._fault}. It is tried again in {wait + 1:.0f} s")
            process = await self._list(limit)
            check(self._tools, process)
            async with self._asking(process):
                outcome = await process.ask(CALL, call)
        text = cut(self._masked(process, outcome.text), MAX_RESULT_CHARS)
        if outcome.is_error:
            raise ZooError(f"{self.name}/{call.name} failed: {one_line(text, 1000)}")
        return {"text": text, "images": outcome.images} if outcome.images else text

    def retire(self) -> None:
        self._is_retired = True
        self._drop()

    @asynccontextmanager
    async def _in_use(self) -> AsyncIterator[asyncio.Timeout]:
        async with self._lock:
            if self._idle:
                self._idle.cancel()
            try:
                async with asyncio.timeout(self.seconds) as limit:
                    yield limit
            except TimeoutError:
                raise self._unreachable(f"no answer in {self.seconds:g} s (timeout_seconds)") from None
            finally:
                self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop)

    async def _list(self, limit: asyncio.Timeout) -> ClientProcess:
        """List the tools, and start anew if the kept session has ended. Unlike a call, listing is safe to repeat."""
        if process := self._process:
            with suppress(Unreachable):
                await self._read_tools(process)
                return process
        try:
            await self._read_tools(process := await self._started(limit))
        except Unreachable as error:
            self._retry_at, self._fault = self.clock.steady() + nth(RETRY_SECONDS, self._failures), str(error)
            self._failures += 1
            raise
        self._failures, self._retry_at = 0, 0
        return process

    async def _started(self, limit: asyncio.Timeout) -> ClientProcess:
        self._require_current()
        process = self._process = self.start()
        limit.reschedule(None)
        async with self._asking(process):
            try:
                await asyncio.wait_for(process.until_ready(), START_SECONDS)
            except TimeoutError:
                raise ZooError(f"its client did not start in {START_SECONDS} s") from None
        limit.reschedule(asyncio.get_running_loop().time() + self.seconds)
        return process

    async def _read_tools(self, process: ClientProcess) -> None:
        async with self._asking(process):
            if (count := await process.ask(LIST, None)) is not None:
                pages = [await process.ask(TOOLS_FROM, start) for start in range(0, count, TOOLS_AT_ONCE)]
                self._tools = {tool.name: self._masked(process, tool.definition) for page in pages for tool in page}

    @asynccontextmanager
    async def _asking(self, process: ClientProcess) -> AsyncIterator[None]:
        try:
            yield
        except ZooError as error:
            self._drop()
            self._require_current()
            raise self._unreachable(self._masked(process, str(error))) from None
        except asyncio.CancelledError:
            self._drop()  # The one sure way to stop a tool: a sandbox ends, with all that runs in it.
            raise

    def _require_current(self) -> None:
        if self._is_retired:
            raise ZooError(f"the settings of the MCP server {self.name} changed in mid-call") from None

    def _drop(self) -> None:
        if self._process:
            self._process.stop()
        self._process = None

    def _masked(self, process: ClientProcess, value: Any) -> Any:
        return self.mask.within(process.mask.within(value))

    def _unreachable(self, why: str) -> Unreachable:
        return Unreachable(f"the MCP server {self.name} failed: {one_line(why, 400)}")
