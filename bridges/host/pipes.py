"""Talking to a program through its pipes."""

import asyncio

from bridges.ocapn.captp import Locate, Session
from bridges.ocapn.framing import Framer
from bridges.ocapn.limits import DEFAULT, Limits
from bridges.ocapn.locators import Peer
from bridges.ocapn.netlayers import HUNG_UP
from bridges.ocapn.stream import Link
from bridges.ocapn.vat import Vat

KEPT_BYTES = 8192


async def last_words(stream: asyncio.StreamReader) -> str:
    """Drain a program's standard error to its end, and give the last line. It is unmasked and may be long."""
    tail = b""
    while block := await stream.read(1 << 16):
        tail = (tail + block)[-KEPT_BYTES:]
    return tail.decode(errors="replace").strip().rpartition("\n")[2]


class PipeConnection:
    """A netlayer's connection over a pair of pipes."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.WriteTransport, limits: Limits = DEFAULT) -> None:
        self._reader, self._writer, self._framer = reader, writer, Framer("length", limits)
        self._limits = limits

    async def receive(self) -> bytes:
        while (message := self._framer.take()) is None:
            if not (block := await self._reader.read(1 << 16)):
                raise ConnectionError(HUNG_UP)
            self._framer.feed(block)
        return message

    def send(self, message: bytes) -> None:
        if self._writer.is_closing():
            return
        if self._writer.get_write_buffer_size() > self._limits.unsent_bytes:
            self._writer.abort()
        else:
            self._writer.write(self._framer.frame(message))

    def close(self) -> None:
        self._writer.close()

    def link(self, vat: Vat, here: Peer, locate: Locate = lambda swiss: None) -> Link:
        session = Session(vat, here, locate, self.send, limits=self._limits)
        session.greet()
        return Link(session, self)
