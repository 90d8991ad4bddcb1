"""Carries one CapTP session over one connection."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from bridges.ocapn.captp import Locate, Session
from bridges.ocapn.limits import DEFAULT, ProtocolError
from bridges.ocapn.locators import Peer
from bridges.ocapn.netlayers import Connection
from bridges.ocapn.netlayers.sockets import SocketConnection
from bridges.ocapn.refs import Cancel
from bridges.ocapn.vat import Promise, Vat
from zoolib.fairness import give_way

COLLECT_SECONDS = 0.25


class Link:
    def __init__(self, session: Session, connection: Connection) -> None:
        self.session, self._connection = session, connection
        self._loop = asyncio.get_running_loop()
        self._collecting = False
        session.on_garbage = self._collect_soon
        session.on_sever(lambda reason: connection.close())

    @classmethod
    async def over(cls, connected: socket.socket, vat: Vat, locate: Locate = lambda swiss: None) -> "Link":
        """Make a link over a connected socket.

        Its other end may fetch what `locate` finds, and can hand off nothing.
        """
        connection = await SocketConnection.over(connected, "length", DEFAULT)
        session = Session(vat, Peer("unix", "zoo"), locate, connection.send)
        session.on_sever(vat.severance.sever)
        session.greet()
        return cls(session, connection)

    def fetch(self, swiss: bytes) -> Promise:
        return self.session.fetch(swiss)

    def on_sever(self, callback: Callable[[str], object]) -> Cancel:
        return self.session.on_sever(callback)

    async def serve(self) -> str:
        """Carry messages until the session ends, and say why it did."""
        session = self.session
        try:
            while session.ended is None:
                await give_way(self._handle(await self._connection.receive()))
        except ProtocolError as error:
            session.abort(str(error))
        except OSError as error:
            session.end(error.strerror or str(error))
        finally:
            session.end("closed")
            self._connection.close()
        return session.ended or "closed"

    def _handle(self, untrusted: bytes) -> float:
        began = time.thread_time()
        self.session.receive(untrusted)
        self.session.vat.run()  # Now, so that a burst of quick calls never counts as pending.
        return began

    def _collect_soon(self) -> None:
        if not self._collecting:
            self._collecting = True
            with suppress(RuntimeError):  # A reference may outlive the loop.
                self._loop.call_soon_threadsafe(self._loop.call_later, COLLECT_SECONDS, self._collect)

    def _collect(self) -> None:
        self._collecting = False
        self.session.collect()
