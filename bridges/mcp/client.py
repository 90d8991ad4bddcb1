"""Talks to one server. It connects on demand, makes one call at a time, and disconnects when idle or in doubt."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

import httpx
from mcp import ClientSession, McpError, types
from pydantic import ValidationError

from bridges.host.messages import Json
from bridges.mcp.api import Definition
from bridges.mcp.capability import TOOL
from bridges.mcp.transports import Streams
from bus.labels import NONE
from zoolib.errors import ZooError
from zoolib.text import check_plain, cut, one_line

Transport = Callable[[], AbstractAsyncContextManager[Streams]]
Request = types.ListToolsRequest | types.CallToolRequest
R = TypeVar("R", bound=types.Result)
IDLE_SECONDS = 300
MAX_TOOLS = 500
MAX_DEFINITION_CHARS = 32_000
MAX_RESULT_CHARS = 200_000


class Unreachable(ZooError):
    """The server failed, rather than one of its tools."""


class _Session:
    """One connection. The SDK's contexts must be left by the task that entered them, so one task holds them open."""

    def __init__(self, transport: Transport) -> None:
        self._open: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
        self._ended: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self.holder = asyncio.create_task(self._hold(transport))

    async def ask(self, request: Request, answer: type[R]) -> R:
        """Send a request. It avoids the SDK's `call_tool`, which would run the server's output schema here."""

        async def asking() -> R:
            return await (await asyncio.shield(self._open)).send_request(types.ClientRequest(request), answer)

        work = asyncio.ensure_future(asking())
        either: list[asyncio.Future[Any]] = [work, self._ended]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not work.done() or (work.exception() and self._ended.done()):
                raise self._ended.result()
            return work.result()
        finally:
            work.cancel()

    async def _hold(self, transport: Transport) -> None:
        try:
            async with transport() as streams, ClientSession(*streams, message_handler=self._on_message) as session:
                await session.initialize()
                self._open.set_result(session)
                await asyncio.Event().wait()
        except Exception as error:  # noqa: BLE001 - The SDK's boundary; the caller reports it.
            await self._on_message(error)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, Exception) and not self._ended.done():
            self._ended.set_result(message)


class Client:
    def __init__(self, name: str, transport: Transport, seconds: float, mask: Callable[[Any], Any]) -> None:
        self._name, self._transport, self._seconds, self._mask = name, transport, seconds, mask
        self._lock = asyncio.Lock()
        self._session: _Session | None = None
        self._idle: asyncio.TimerHandle | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._is_retired = False
        self.told = NONE  # The labels of all that the present session has been told.

    async def tools(self) -> dict[str, Definition]:
        async with self._in_use():
            return await self._list()

    async def call(self, name: str, arguments: Json, check: Callable[[dict[str, Definition]], None]) -> str:
        """Call a tool, and return its text. `check` sees the server's current list of tools first, and may refuse."""
        request = types.CallToolRequest(params=types.CallToolRequestParams(name=name, arguments=arguments))
        async with self._in_use():
            check(await self._list())
            result = await self._ask(request, types.CallToolResult)
        text = cut(self._mask(_text_of(result)), MAX_RESULT_CHARS)
        if result.isError:
            raise ZooError(f"{self._name}/{name} failed: {one_line(text, 1000)}")
        return text

    def retire(self) -> None:
        self._is_retired = True
        self._drop()

    @asynccontextmanager
    async def _in_use(self) -> AsyncIterator[None]:
        async with self._lock:
            if self._idle:
                self._idle.cancel()
            try:
                async with asyncio.timeout(self._seconds):
                    yield
            except TimeoutError:
                raise self._unreachable(f"no answer in {self._seconds:g} s (timeout_seconds)") from None
            finally:
                self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop)

    async def _list(self) -> dict[str, Definition]:
        """List the tools, and reconnect once if the kept session has ended.

        Unlike a call, listing is safe to repeat.
        """
        if self._session:
            try:
                return await self._pages()
            except ZooError:
                self._drop()
        return await self._pages()

    async def _pages(self) -> dict[str, Definition]:
        found: list[types.Tool] = []
        params = None
        while len(found) <= MAX_TOOLS:
            page = await self._ask(types.ListToolsRequest(params=params), types.ListToolsResult)
            found += page.tools
            if not page.nextCursor and len(found) <= MAX_TOOLS:
                return {tool.name: self._mask(defined) for tool in found if (defined := _definition(tool))}
            params = types.PaginatedRequestParams(cursor=page.nextCursor)
        raise self._unreachable(f"it lists more than {MAX_TOOLS} tools")

    async def _ask(self, request: Request, answer: type[R]) -> R:
        if self._is_retired:
            raise ZooError(f"the settings of the MCP server {self._name} changed in mid-call")
        self._session = self._session or _Session(self._transport)
        try:
            return await self._session.ask(request, answer)
        except asyncio.CancelledError:
            self._drop()  # The one sure way to stop a tool: a sandbox ends, with all that runs in it.
            raise
        except Exception as error:  # noqa: BLE001 - The SDK's boundary.
            if isinstance(request, types.CallToolRequest) and (why := _refusal(error)):
                return answer.model_validate({"content": [{"type": "text", "text": why}], "isError": True})
            self._drop()
            raise self._unreachable(explain(error, self._name)) from None

    def _drop(self) -> None:
        if session := self._session:
            self._session, self.told = None, NONE
            self._closing.add(session.holder)
            session.holder.add_done_callback(self._closing.discard)
            session.holder.cancel()

    def _unreachable(self, why: str) -> Unreachable:
        return Unreachable(f"the MCP server {self._name} failed: {one_line(self._mask(why), 400)}")


def explain(error: BaseException, server: str) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case httpx.HTTPStatusError(response=httpx.Response(status_code=401 | 403)):
            return f"it refuses to let the Zoo in; run `zoo mcp login {server}`"
        case httpx.HTTPStatusError(response=response) if response.has_redirect_location:
            return f"it redirects to {response.headers['location']}; if you trust that, make it the server's URL"
        case httpx.HTTPStatusError(response=response):
            return f"it answers with HTTP status {response.status_code}"
        case httpx.HTTPError():
            return f"it cannot be reached ({str(error) or type(error).__name__}); start it, or correct its URL"
        case McpError(error=types.ErrorData(message="Session terminated")):
            return "it answers with HTTP status 404; check its URL"
        case ValidationError():
            return "its answer is not valid MCP"
    return str(error) or type(error).__name__


def _refusal(error: Exception) -> str | None:
    """Return the message of a protocol error that leaves the server healthy. Many answer wrong arguments with one."""
    if isinstance(error, McpError) and error.error.code in (types.INVALID_PARAMS, types.INTERNAL_ERROR):
        return error.error.message or "it refused the call"
    return None


def _definition(tool: types.Tool) -> Definition | None:
    """Return a tool's definition, or None if no grant could name it or no prompt should carry it."""
    defined: Definition = {"description": tool.description or "", "parameters": tool.inputSchema}
    try:
        check_plain(defined, depth=8)
    except ZooError:
        return None
    return defined if TOOL.fullmatch(tool.name) and len(json.dumps(defined)) <= MAX_DEFINITION_CHARS else None


def _text_of(result: types.CallToolResult) -> str:
    if not result.content and result.structuredContent is not None:
        return json.dumps(result.structuredContent, ensure_ascii=False)
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"[a link to {uri}]"
    return f"[{block.type} left out]"
