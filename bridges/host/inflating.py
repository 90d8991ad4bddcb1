"""The body of an HTTP response, in blocks of bounded size. httpx would inflate each block whole, however large."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from zoolib.errors import ZooError

if TYPE_CHECKING:
    import httpx  # Slow to import, and every start loads this module.

BLOCK_BYTES = 64 << 10
_CODINGS = ("gzip", "x-gzip", "deflate")


async def blocks(response: "httpx.Response") -> AsyncIterator[bytes]:
    """Yield the body in inflated blocks. The caller bounds their number. Damage raises `httpx.DecodingError`."""
    import httpx

    is_packed = response.headers.get("content-encoding", "").strip().lower() in _CODINGS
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


def inflated(blocks: AsyncIterator[bytes], coding: str) -> AsyncIterator[bytes]:
    """Inflate a body of any number of members, in blocks of bounded size. One that is cut or damaged is an error."""
    if coding not in _CODINGS:
        raise ZooError("the server's answer is compressed in another way than gzip, which it was not asked for")
    return _members(blocks)


async def _members(blocks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    inflater = None
    try:
        async for data in blocks:
            packed, has_more = data, False
            while packed or has_more:
                if inflater is None or inflater.eof:
                    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
                yield (block := inflater.decompress(packed, BLOCK_BYTES))
                packed = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                has_more = len(block) == BLOCK_BYTES and not inflater.eof
                await asyncio.sleep(0)
        if inflater and not inflater.eof:
            raise zlib.error("it ends too early")
    except zlib.error as error:
        raise ZooError(f"the server's compressed answer is damaged: {error}") from None
