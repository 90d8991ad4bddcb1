"""The body of an HTTP response, in blocks of bounded size. httpx would inflate each block whole, however large."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx  # Slow to import, and every start loads this module.

BLOCK_BYTES = 64 << 10


async def blocks(response: "httpx.Response") -> AsyncIterator[bytes]:
    """Yield the body in inflated blocks. The caller bounds their number. Damage raises `httpx.DecodingError`."""
    import httpx

    is_packed = response.headers.get("content-encoding", "").strip().lower() in ("gzip", "x-gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    async for raw in response.aiter_raw():
        if not is_packed:
            yield raw
            continue
        try:
            block = inflater.decompress(raw, BLOCK_BYTES)
            while len(block) == BLOCK_BYTES and not inflater.eof:
                yield block
                await asyncio.sleep(0)  # One packet may hold megabytes.
                block = inflater.decompress(inflater.unconsumed_tail, BLOCK_BYTES)
        except zlib.error as error:
            raise httpx.DecodingError(str(error)) from None
        yield block
        if inflater.eof:
            return
