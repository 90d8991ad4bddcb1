"""Holds the body of a request until it is sent. It must be judged as a whole, and may be sent twice."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile

from zoolib.errors import ZooError

MAX_BODY_BYTES = 2 << 30  # Of all bodies together.
IN_MEMORY_BYTES = 64 << 10
BLOCK_BYTES = 256 << 10


class TooLarge(ZooError):
    """There is no room for a request's body."""


class Body:
    def __init__(self, file: "SpooledTemporaryFile[bytes]") -> None:
        self._file, self.size = file, 0

    def add(self, block: bytes) -> None:
        self._file.write(block)

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)

    def blocks(self) -> Iterator[bytes]:
        return (self.read(start, BLOCK_BYTES) for start in range(0, self.size, BLOCK_BYTES))

    async def stream(self) -> AsyncIterator[bytes]:
        blocks = self.blocks()
        while block := await asyncio.to_thread(next, blocks, b"") if self.is_on_disk else next(blocks, b""):
            yield block

    @property
    def is_on_disk(self) -> bool:
        return self.size > IN_MEMORY_BYTES


class Spool:
    """Keeps large bodies in files with no name, which take at most half of their disk's free space."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._used = folder, 0

    @asynccontextmanager
    async def keep(self, blocks: AsyncIterator[bytes]) -> AsyncIterator[Body]:
        with SpooledTemporaryFile(IN_MEMORY_BYTES, dir=str(self._folder)) as file:
            body = Body(file)
            try:
                async for block in blocks:
                    self._used, body.size = self._used + len(block), body.size + len(block)
                    if body.is_on_disk:
                        await asyncio.to_thread(self._store, body, block)
                    else:
                        body.add(block)
                yield body
            finally:
                self._used -= body.size

    def _store(self, body: Body, block: bytes) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            if self._used > (room := min(MAX_BODY_BYTES, shutil.disk_usage(self._folder).free)):
                raise TooLarge(f"the bodies of requests on their way may have {room >> 20:,} MiB; send it in parts")
            body.add(block)
        except OSError as error:
            raise TooLarge(f"the body of the request cannot be stored: {error.strerror}") from None
