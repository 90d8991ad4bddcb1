"""Takes the connections of the public port. The listener reads each request, and Prime alone writes the answer.

Whoever can put a document at the origin is its actors to the rest of the fediverse, since a profile names the key.
"""

import asyncio
import logging
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import formatdate
from http import HTTPStatus

from bridges.activitypub import exchange
from bridges.activitypub.exchange import Lookup, Refusal, Visit
from bridges.activitypub.instance import Instance
from bridges.activitypub.pages import Page, Pages, failure
from bridges.activitypub.streams import Stream, Streams
from bridges.ocapn.vat import Behaviour, Ref
from zoolib.aio import Bell
from zoolib.errors import Denied, ZooError
from zoolib.text import to_json

MOST_CONNECTIONS = 200
READING_SECONDS = 90  # The listener's own limits add up to half of it, so one that takes so long hangs.
STARTING_SECONDS = 10  # For which a request waits while there is no listener.
WRITING_SECONDS, LINGER_SECONDS = 60, 2
LOOKUPS_PER_VISIT = 2  # A key, and its owner.
RETRY_SECONDS = 0.1
_DOWN = Visit(wish=Refusal(status=503))

log = logging.getLogger(__name__)


@dataclass
class _Visitor:
    writer: asyncio.StreamWriter
    lookups: int = 0
    is_invited: bool = False


@dataclass(eq=False)
class Server:
    instance: Instance
    pages: Pages
    streams: Streams

    def __post_init__(self) -> None:
        self._listener: Ref | None = None
        self._has_listener, self._hung = asyncio.Event(), Bell()
        self._visitors: dict[int, _Visitor] = {}  # By stream, while the listener reads their requests.
        self._room = asyncio.Semaphore(MOST_CONNECTIONS)

    def served(self) -> Mapping[str, Behaviour]:
        """Give all that the listener may call."""
        return (
            exchange.RECEIVE.handler(self.streams.receive)
            | exchange.INVITE_BODY.handler(self._invite_body)
            | exchange.LOOK_UP.handler(self._look_up)
            | exchange.AUTHOR.handler(self.pages.author)
            | exchange.IS_ASKER.handler(self.pages.is_asker)
        )

    async def use(self, listener: Ref) -> str:
        """Have this listener read the requests, until it hangs."""
        self._listener, self._hung = listener, Bell()
        self._has_listener.set()
        try:
            await self._hung.wait()
            return "it hung"
        finally:
            self._listener = None
            self._has_listener.clear()

    async def serve(self, port: socket.socket) -> None:
        port.setblocking(False)
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._room.acquire()
                try:
                    accepted, _ = await asyncio.get_running_loop().sock_accept(port)
                except OSError:  # The stranger has given up already, or Prime is out of descriptors.
                    self._room.release()
                    await asyncio.sleep(RETRY_SECONDS)
                else:
                    tasks.create_task(self._attend(accepted))
                    await asyncio.sleep(0)

    async def _attend(self, accepted: socket.socket) -> None:
        try:
            reader, writer = await asyncio.open_connection(sock=accepted)
            with self.streams.showing(reader, writer) as stream:
                visit = await self._read(stream, writer)
                await _write(await self._answer(visit), writer, is_head=visit.is_head)
                async with asyncio.timeout(LINGER_SECONDS):  # To close with bytes unread could undo the answer.
                    while await stream.read():
                        pass
        except OSError:
            pass  # The stranger has left, or is too slow.
        finally:
            self._room.release()

    async def _read(self, stream: Stream, writer: asyncio.StreamWriter) -> Visit:
        with suppress(TimeoutError):
            async with asyncio.timeout(STARTING_SECONDS):
                await self._has_listener.wait()
        listener, hung = self._listener, self._hung
        self._visitors[stream.id] = _Visitor(writer)
        try:
            with suppress(ZooError):
                async with asyncio.timeout(READING_SECONDS):
                    return await exchange.READ_REQUEST.call(listener, stream.id) if listener else _DOWN
        except TimeoutError:
            hung.ring()
        finally:
            del self._visitors[stream.id]
        return _DOWN

    async def _answer(self, visit: Visit) -> Page:
        try:
            return await self.pages.answer(visit.wish)
        except Exception:
            log.exception("a request from the fediverse failed")
            return failure(500)

    async def _invite_body(self, stream: int) -> None:
        if (visitor := self._visitors.get(stream)) and not visitor.is_invited:
            visitor.is_invited = True
            visitor.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    async def _look_up(self, lookup: Lookup) -> int:
        visitor = self._visitors.get(lookup.visit)
        if not visitor or not self._listener or visitor.lookups >= LOOKUPS_PER_VISIT:
            raise Denied("a key is fetched only for a request that is being read")
        visitor.lookups += 1
        return await self.instance.look_up(self._listener, lookup.soul, lookup.url)


async def _write(page: Page, writer: asyncio.StreamWriter, *, is_head: bool) -> None:
    body = b"" if page.document is None else to_json(page.document).encode(errors="replace")
    headers = {**page.headers, "Date": formatdate(usegmt=True), "Content-Length": len(body), "Connection": "close"}
    lines = [f"HTTP/1.1 {page.status} {HTTPStatus(page.status).phrase}", *(f"{k}: {v}" for k, v in headers.items())]
    writer.transport.set_write_buffer_limits(0)  # So that draining waits for the last byte.
    writer.write("\r\n".join([*lines, "", ""]).encode() + (b"" if is_head else body))
    async with asyncio.timeout(WRITING_SECONDS):
        await writer.drain()
    writer.write_eof()
