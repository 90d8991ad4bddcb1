"""Hands the listener what comes in on Prime's connections, unread. The listener can write to none of them."""

import asyncio
import itertools
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from bridges.activitypub.exchange import MAX_DOCUMENT_BYTES

BLOCK_BYTES = 64 << 10
MAX_STREAM_BYTES = 4 * MAX_DOCUMENT_BYTES


@dataclass(eq=False)
class Stream:
    id: int
    reader: asyncio.StreamReader
    room: int = MAX_STREAM_BYTES
    _reading: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def read(self) -> bytes:
        """Give the next bytes, and none once the connection has ended or has brought too many."""
        async with self._reading:
            with suppress(OSError):
                block = await self.reader.read(min(BLOCK_BYTES, self.room))
                self.room -= len(block)
                return block
        return b""


class Streams:
    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._open: dict[int, Stream] = {}

    @contextmanager
    def showing(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Iterator[Stream]:
        """Let the listener read a connection while the block lasts, and then drop the connection."""
        stream = Stream(next(self._ids), reader)
        self._open[stream.id] = stream
        try:
            yield stream
        finally:
            del self._open[stream.id]
            writer.transport.abort()

    async def receive(self, id: int) -> str:
        return b64encode(await self._open[id].read()).decode() if id in self._open else ""
