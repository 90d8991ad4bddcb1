"""One request to an OpenAI-compatible endpoint, with each way that it can fail given a name."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bridges.credentials import Lease
from bridges.inflating import blocks
from bridges.model.reply import Reply
from identities.errors import ZooError
from identities.text import one_line

if TYPE_CHECKING:
    import httpx  # Slow to import, and every start loads this module.

MAX_RESPONSE_BYTES = 32 << 20
MAX_LINE_BYTES = 2 << 20


@dataclass(frozen=True)
class Endpoint:
    url: str
    name: str
    max_tokens: int
    stall_seconds: float
    lease: Lease = field(default_factory=Lease)


class Refused(ZooError):
    """The endpoint took no work, so nothing was spent. A status of 0 means that it was not reached."""

    def __init__(self, message: str, status: int = 0, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


def new_client() -> "httpx.AsyncClient":
    """Slow, so call it in a thread."""
    import httpx

    return httpx.AsyncClient(timeout=None, headers={"Accept-Encoding": "identity"})


async def complete(
    client: "httpx.AsyncClient",
    endpoint: Endpoint,
    body: dict[str, Any],
    reply: Reply,
    on_text: Callable[[str], None],
    patience: Callable[[], float],
) -> None:
    """Fill `reply`. Only new content resets `patience()`: a stream of keep-alives is still a stall."""
    import httpx

    base, mark, query = endpoint.url.partition("?")
    url = f"{base.rstrip('/').removesuffix('/chat/completions')}/chat/completions{mark}{query}"
    loop = asyncio.get_running_loop()
    try:
        async with (
            asyncio.timeout(patience()) as stall,
            client.stream("POST", url, json=body, headers=endpoint.lease.headers) as response,
        ):
            if response.status_code != 200:
                raise await _refusal(response)
            async for chunk in _chunks(response):
                if chunk == b"[DONE]":
                    reply.finish_reason = reply.finish_reason or "stop"
                    stall.reschedule(loop.time() + 0.25)  # Only to keep the connection for the next call.
                    continue
                before = reply.size
                on_text(reply.add(chunk))
                if reply.size > before:
                    stall.reschedule(loop.time() + patience())
    except TimeoutError:
        if reply.finish_reason is None:
            raise ZooError("the model stalled and the call timed out; see model.stall_seconds") from None
    except httpx.ConnectError as error:
        raise Refused(f"cannot connect to the model at {endpoint.url}: {error}. Check model.url.") from None
    except httpx.HTTPError as error:
        if reply.finish_reason is None:
            raise ZooError(f"the model's stream was cut: {str(error) or type(error).__name__}") from None
    if reply.finish_reason is None:
        raise ZooError("the model's stream was cut before the reply was complete")


async def _chunks(response: "httpx.Response") -> AsyncIterator[bytes]:
    """The data of each server-sent event, or the whole body from a server that does not stream."""
    pending, total, streams = b"", 0, "event-stream" in response.headers.get("content-type", "")
    async for block in blocks(response):
        pending += block
        total += len(block)
        streams = streams or pending.startswith(b"data:")
        if streams:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and line[5:].strip():
                    yield line[5:].strip()
        if total > MAX_RESPONSE_BYTES or len(pending) > MAX_LINE_BYTES:
            raise ZooError("the model's reply passed the size limit")
    if not streams:
        yield pending
    elif pending.strip() == b"data: [DONE]":
        yield b"[DONE]"


async def _refusal(response: "httpx.Response") -> Refused:
    status = response.status_code
    said = one_line((await anext(blocks(response), b""))[:4000].decode(errors="replace"), 1000)
    if status in (401, 403):
        cause = "refused the key; set a good one with `zoo model set --key-stdin`"
    elif status == 429:
        cause = "is at its rate limit"
    elif status >= 500:
        cause = "has a server error"
    else:
        cause = "refused the request; check model.url and model.name"
    return Refused(f"HTTP {status}: the model endpoint {cause}. It said: {said}", status, _retry_after(response))


def _retry_after(response: "httpx.Response") -> float | None:
    from email.utils import parsedate_to_datetime

    header = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, min(float(header), 86400))
    with suppress(ValueError, OverflowError):
        return max(0.0, min(parsedate_to_datetime(header).timestamp() - time.time(), 86400))
    return None
