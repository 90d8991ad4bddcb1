"""ZeroMQ's protocol, ZMTP 3.0, with only single-part messages: Prime's ROUTER, and a DEALER for a soul's threads.

libzmq bounds each part of a message, but keeps any number of parts in memory until the last one comes. A soul
could fill Prime's memory that way, so the trusted end reads the frames itself.
"""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

from zoolib import unix
from zoolib.errors import Busy, ZooError

MAX_FRAME = 2 << 20
MAX_UNREAD = 4 * MAX_FRAME  # Bytes that wait for one peer to read them.
MAX_PEERS = 8
RETRY_SECONDS = 1.0

_LONG, _COMMAND = 2, 4
_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
_READY = b"\x05READY"

Send = Callable[[bytes], None]
Receive = Callable[[bytes, Send], Awaitable[None]]  # Gets each message, and the way back to its sender.

log = logging.getLogger(__name__)


def frame(body: bytes, flags: int = 0) -> bytes:
    if len(body) < 256:
        return bytes([flags, len(body)]) + body
    return bytes([flags | _LONG]) + len(body).to_bytes(8) + body


def _opening(socket_type: bytes) -> bytes:
    return _GREETING + frame(_READY + b"\x0bSocket-Type" + len(socket_type).to_bytes(4) + socket_type, _COMMAND)


OPENING = _opening(b"ROUTER")


async def read_opening(untrusted: asyncio.StreamReader) -> None:
    """Read the peer's greeting and READY command.

    The peer's type and identity are its own claims, so they are not looked at.
    """
    greeting = await untrusted.readexactly(len(_GREETING))
    if (greeting[0], greeting[9], greeting[12:32]) != (0xFF, 0x7F, _GREETING[12:32]) or greeting[10] < 3:
        raise ZooError("the bus speaks ZMTP 3 with the NULL mechanism")
    if not (await read_frame(untrusted, _COMMAND)).startswith(_READY):
        raise ZooError("a ZMTP connection opens with READY")


async def read_frame(untrusted: asyncio.StreamReader, wanted_flags: int = 0) -> bytes:
    flags, size = await untrusted.readexactly(2)
    if flags & ~_LONG != wanted_flags:
        raise ZooError("a message on the bus has a single part")
    if flags & _LONG:
        size = int.from_bytes(bytes([size]) + await untrusted.readexactly(7))
    if size > MAX_FRAME:
        raise ZooError(f"a bus message may have {MAX_FRAME:,} bytes")
    return await untrusted.readexactly(size)


class BlockingDealer:
    """Asks Prime from the calling thread. libzmq would pass each message through a thread of its own, both ways."""

    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(path)
        self._socket.sendall(_opening(b"DEALER"))
        self._unread_opening = len(OPENING)

    def ask(self, message: bytes) -> bytes:
        """Send a message, and wait for the next that comes back."""
        try:
            self._socket.sendall(frame(message))
            self._read(self._unread_opening)
            self._unread_opening = 0
            flags, size = self._read(2)
            return self._read(int.from_bytes(bytes([size]) + self._read(7)) if flags & _LONG else size)
        except (OSError, EOFError):
            raise ZooError("Prime has closed the bus") from None

    def close(self) -> None:
        self._socket.close()

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self._socket.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError
            data += more
        return data


class Router:
    def __init__(self, path: Path) -> None:
        self._listener = unix.listen(path)

    async def serve(self, receive: Receive) -> None:
        """Accept peers and read their messages until cancelled.

        Past `MAX_PEERS`, a newcomer waits until another has left.
        """
        places = asyncio.Semaphore(MAX_PEERS)
        with self._listener:
            async with asyncio.TaskGroup() as peers:
                while await places.acquire():
                    reader, writer = await self._accept()
                    peers.create_task(_attend(reader, writer, receive)).add_done_callback(lambda _: places.release())

    async def _accept(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(self._listener)
                return await asyncio.open_unix_connection(sock=connection)
            except OSError as error:  # Out of descriptors, say. The peer waits.
                log.warning("a soul cannot join the bus yet: %s", error)
                await asyncio.sleep(RETRY_SECONDS)


async def _attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, receive: Receive) -> None:
    def send(message: bytes) -> None:
        if writer.is_closing() or writer.transport.get_write_buffer_size() > MAX_UNREAD:
            raise Busy("the bus peer is gone or is not reading")
        writer.write(frame(message))

    try:
        writer.write(OPENING)
        await read_opening(reader)
        while True:
            await receive(await read_frame(reader), send)
    except (ZooError, OSError, EOFError) as error:
        log.debug("a bus connection ended: %s", error)
    finally:
        writer.transport.abort()
