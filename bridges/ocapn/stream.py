"""A CapTP session over a connected socket, each message prefixed with its length."""

import asyncio
import socket
from collections.abc import Callable

from bridges.ocapn.captp import Session
from bridges.ocapn.handshake import peer
from bridges.ocapn.vat import Promise, Ref, Vat

MAX_MESSAGE = 8 << 20
MAX_UNSENT = 32 << 20


class Link:
    """Whoever holds the other end of the socket may fetch what `locate` finds."""

    def __init__(
        self,
        vat: Vat,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        locate: Callable[[bytes], Ref | None],
    ) -> None:
        self._reader, self._writer = reader, writer
        self._session = Session(vat, peer("unix", "zoo"), locate, self._write)

    @classmethod
    async def over(
        cls, connection: socket.socket, vat: Vat, locate: Callable[[bytes], Ref | None] = lambda swiss: None
    ) -> "Link":
        return cls(vat, *await asyncio.open_connection(sock=connection), locate)

    def fetch(self, swiss: bytes) -> Promise:
        return self._session.fetch(swiss)

    def on_sever(self, callback: Callable[[str], object]) -> Callable[[], object]:
        return self._session.on_sever(callback)

    async def serve(self) -> str:
        """Carry messages until the session ends, and say why it did."""
        try:
            while self._session.ended is None:
                prefix = (await self._reader.readuntil(b":"))[:-1]
                if not (prefix.isdigit() and len(prefix) < 10 and int(prefix) <= MAX_MESSAGE):
                    self._session.abort(f"a message needs a length of at most {MAX_MESSAGE}")
                    break
                self._session.receive(await self._reader.readexactly(int(prefix)))
                await asyncio.sleep(0)  # Let the vat and the other peers have their turn.
        except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            self._session.end("the peer hung up")
        finally:
            self._session.end("closed")
            self._writer.close()
        return self._session.ended or "closed"

    def _write(self, message: bytes) -> None:
        if len(message) > MAX_MESSAGE:
            raise ValueError(f"a message may have {MAX_MESSAGE:,} bytes")
        if self._writer.transport.get_write_buffer_size() > MAX_UNSENT:
            self._writer.transport.abort()
        elif not self._writer.is_closing():
            self._writer.write(b"%d:%s" % (len(message), message))
