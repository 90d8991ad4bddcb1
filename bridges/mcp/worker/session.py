"""Speaks MCP to one server, and reduces its answers to the plain messages that Prime takes."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, TypeVar

import httpx
from httpx_sse import SSEError
from mcp import ClientSession, McpError, types
from pydantic import ValidationError

from bridges.mcp.calls import MAX_IMAGE_CHARS, MAX_IMAGES, MAX_TOOLS, SENT_RESULT_CHARS, Listed, Outcome, ToolCall
from bridges.mcp.worker.transports import Transport, over_http, over_sse
from bridges.mcp.worker.versions import mismatch
from zoolib.errors import ZooError, first_of
from zoolib.text import cut

Request = types.ListToolsRequest | types.CallToolRequest
R = TypeVar("R", bound=types.Result)
GOODBYE_SECONDS = 1
MAX_ERROR_CHARS = 100_000  # Prime masks it, and then shortens it.


class Session:
    """One connection. The SDK's contexts must be left by the task that entered them, so one task holds them open."""

    def __init__(self, name: str, transport: Transport, older: Transport | None = None) -> None:
        self._name = name
        self._open: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
        self._ended: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._holder = asyncio.create_task(self._hold(transport, older))

    @classmethod
    def at(cls, name: str, url: str, new_client: Callable[[], httpx.AsyncClient]) -> "Session":
        """Connect by streamable HTTP, or by SSE if the server knows no such POST, as the specification advises."""
        return cls(name, over_http(url, new_client), over_sse(url, new_client))

    async def tools(self) -> list[Listed]:
        found: list[types.Tool] = []
        params = None
        while len(found) <= MAX_TOOLS:
            page = await self._ask(types.ListToolsRequest(params=params), types.ListToolsResult)
            found += page.tools
            if not page.nextCursor and len(found) <= MAX_TOOLS:
                return [listed for tool in found if (listed := _listed(tool))]
            params = types.PaginatedRequestParams(cursor=page.nextCursor)
        raise ZooError(f"it lists more than {MAX_TOOLS} tools")

    async def call(self, call: ToolCall) -> Outcome:
        """Call a tool. It avoids the SDK's `call_tool`, which would run the server's output schema."""
        request = types.CallToolRequest(params=types.CallToolRequestParams(name=call.name, arguments=call.arguments))
        result = await self._ask(request, types.CallToolResult)
        return _outcome(result)

    async def aclose(self) -> None:
        self._holder.cancel()
        await asyncio.wait([self._holder], timeout=GOODBYE_SECONDS)

    async def _ask(self, request: Request, answer: type[R]) -> R:
        try:
            return await self._send(request, answer)
        except Exception as error:  # noqa: BLE001 - The SDK's boundary.
            if isinstance(request, types.CallToolRequest) and (why := _refusal(error)):
                return answer.model_validate({"content": [{"type": "text", "text": why}], "isError": True})
            raise ZooError(explain(error, self._name)[:MAX_ERROR_CHARS]) from None

    async def _send(self, request: Request, answer: type[R]) -> R:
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

    async def _hold(self, transport: Transport, older: Transport | None) -> None:
        error = await self._until_failure(transport)
        if older and not self._open.done() and _is_wrong_transport(error):
            second = await self._until_failure(older)
            error = second if self._open.done() or not _is_wrong_transport(second) else error
        await self._on_message(error)

    async def _until_failure(self, transport: Transport) -> Exception:
        try:
            async with transport as streams, ClientSession(*streams, message_handler=self._on_message) as session:
                try:
                    await session.initialize()
                except (McpError, RuntimeError) as error:
                    raise mismatch(error) or error from None
                self._open.set_result(session)
                await asyncio.Event().wait()
        except Exception as error:  # noqa: BLE001 - The SDK's boundary; the caller reports it.
            return error
        return ZooError("its connection has ended")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, Exception) and not self._ended.done():
            self._ended.set_result(message)


def explain(error: BaseException, server: str) -> str:
    match error := first_of(error):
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


def _is_wrong_transport(error: BaseException) -> bool:
    match first_of(error):
        case httpx.HTTPStatusError(response=httpx.Response(status_code=400 | 404 | 405)) | SSEError():
            return True
        case McpError(error=types.ErrorData(message="Session terminated")):  # The SDK's word for a 404.
            return True
    return False


def _refusal(error: Exception) -> str | None:
    """Return the message of a protocol error that leaves the server healthy. Many answer wrong arguments with one."""
    if isinstance(error, McpError) and error.error.code in (types.INVALID_PARAMS, types.INTERNAL_ERROR):
        return error.error.message or "it refused the call"
    return None


def _listed(tool: types.Tool) -> Listed | None:
    """Return a tool, or None if no grant could name it or no prompt should carry it."""
    try:
        return Listed(name=tool.name, description=tool.description or "", parameters=tool.inputSchema)
    except ValidationError:
        return None


def _outcome(result: types.CallToolResult) -> Outcome:
    lines: list[str] = []
    images: list[str] = []
    if not result.content and result.structuredContent is not None:
        lines.append(json.dumps(result.structuredContent, ensure_ascii=False))
    for block in result.content:
        if not (image := _image_in(block)) or result.isError:
            lines.append(_block_text(block))
        elif len(images) == MAX_IMAGES or sum(map(len, images)) + len(image) > MAX_IMAGE_CHARS:
            lines.append(f"[image left out: a result may have {MAX_IMAGES}, of {MAX_IMAGE_CHARS:,} characters in all]")
        else:
            images.append(image)
            lines.append(f"[image {len(images)}]")
    return Outcome(text=cut("\n".join(lines), SENT_RESULT_CHARS), images=images, is_error=result.isError)


def _image_in(block: types.ContentBlock) -> str:
    match block:
        case types.ImageContent(data=data):
            return data
        case types.EmbeddedResource(resource=types.BlobResourceContents(blob=data, mimeType=str(kind))):
            return data if kind.startswith("image/") else ""
    return ""


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"[a link to {uri}]"
    return f"[{block.type} left out]"
