"""Sends one HTTP request to a model's endpoint, through its proxy, and gives each failure a cause."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from bridges.host.inflating import blocks
from bridges.host.messages import Json
from bridges.host.outer_proxy import proxy_for
from bridges.model.apis.base import Reply
from bridges.model.faults import Cause, Fault, refusal
from zoolib.errors import Unavailable
from zoolib.text import to_json

if TYPE_CHECKING:
    import httpx  # Slow to import, and every start loads this module.

MAX_RESPONSE_BYTES = 32 << 20
MAX_LINE_BYTES = 2 << 20
CONNECT_SECONDS = 30
LINGER_SECONDS = 0.25  # After a reply's end, only to keep the connection for the next call.


class Clients:
    """Keeps one pool of connections for each proxy."""

    def __init__(self) -> None:
        self._by_proxy: dict[str | None, asyncio.Future[httpx.AsyncClient]] = {}

    async def to(self, url: str, proxy_setting: str) -> "httpx.AsyncClient":
        proxy = proxy_for(url, proxy_setting)
        if proxy not in self._by_proxy:
            self._by_proxy[proxy] = asyncio.ensure_future(asyncio.to_thread(_new_client, proxy))
        return await asyncio.shield(self._by_proxy[proxy])


def _new_client(proxy: str | None) -> "httpx.AsyncClient":
    import httpx

    try:
        transport = httpx.AsyncHTTPTransport(proxy=proxy)
    except (ValueError, httpx.InvalidURL):
        raise Unavailable("the environment's proxy is no HTTP or SOCKS5 proxy; mend it, or set model.proxy") from None
    timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
    return httpx.AsyncClient(transport=transport, timeout=timeout, headers={"Accept-Encoding": "identity"})


def transport_errors() -> tuple[type[Exception], type[Exception]]:
    """Return the errors of a failed connection. httpx does not wrap that of a SOCKS proxy's broken answer."""
    import httpx
    import socksio

    return httpx.HTTPError, socksio.SOCKSError


async def post(
    client: "httpx.AsyncClient",
    url: str,
    headers: Mapping[str, str],
    body: Json,
    reply: Reply,
    on_text: Callable[[str], None],
    stall_limit: Callable[[], tuple[float, Cause]],
) -> None:
    """Send the request and fill `reply`. Only new content renews `stall_limit()`, so keep-alives are still a stall."""
    loop, (seconds, on_silence), cause = asyncio.get_running_loop(), stall_limit(), Cause.UNREACHABLE
    content, headers = to_json(body).encode(), {**headers, "content-type": "application/json"}
    try:
        async with (
            asyncio.timeout(seconds) as stall,
            client.stream("POST", url, content=content, headers=headers) as got,
        ):
            if got.status_code != 200:
                raise await refusal_in(got)
            cause = Cause.CUT
            async for event in _events(got):
                before = reply.size
                on_text("" if reply.is_complete else reply.add(event))
                if reply.is_complete:
                    stall.reschedule(min(stall.when() or 0, loop.time() + LINGER_SECONDS))
                elif reply.size > before:
                    seconds, on_silence = stall_limit()
                    stall.reschedule(loop.time() + seconds)
        fault = Fault(Cause.CUT)
    except TimeoutError:
        fault = Fault(on_silence)
    except transport_errors() as error:
        fault = Fault(cause, str(error) or type(error).__name__)
    if reply.finish is None:
        raise fault


async def _events(response: "httpx.Response") -> AsyncIterator[bytes]:
    """Yield the data of each server-sent event, or the whole body from a server that does not stream."""
    pending, total, streams = b"", 0, "event-stream" in response.headers.get("content-type", "")
    async for block in blocks(response):
        pending += block
        total += len(block)
        streams = streams or pending.startswith((b"data:", b"event:", b":"))
        if streams:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                if line.startswith((b"data:", b"error:")) and (data := line.partition(b":")[2].strip()):
                    yield data
        if total > MAX_RESPONSE_BYTES or len(pending) > MAX_LINE_BYTES:
            raise Unavailable("the model's reply passed the size limit")
    if not streams:
        yield pending
    elif pending.strip() == b"data: [DONE]":
        yield b"[DONE]"


async def refusal_in(response: "httpx.Response") -> Fault:
    said = (await anext(blocks(response), b""))[:4000].decode(errors="replace")
    return refusal(said, response.status_code, _retry_after(response))


def _retry_after(response: "httpx.Response") -> float | None:
    from email.utils import parsedate_to_datetime

    header = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, min(float(header), 86400))
    with suppress(ValueError, OverflowError):
        return max(0.0, min(parsedate_to_datetime(header).timestamp() - time.time(), 86400))
    return None
