"""A soul's end of the bus: two DEALER sockets, one for its event loop and one for its threads."""

import asyncio
import threading
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import msgpack
import zmq

from bus.wire import Handler, Wire, pack, result_of
from bus.zmtp import BlockingDealer, Receive
from zoolib.errors import Busy


class Client(Wire):
    def __init__(self, path: str, handlers: Mapping[str, Handler]) -> None:
        dealer = _Dealer(path)
        super().__init__(dealer, handlers, dealer.send)
        self._blocking, self._turn = BlockingDealer(path), threading.Lock()

    async def serve(self) -> None:
        with closing(self._blocking):
            await super().serve()

    def call_and_wait(self, operation: str, body: object = None) -> Any:
        """Call an operation and block until its reply. A thread is thus spared two hand-overs to the event loop."""
        with self._turn:
            _, ok, result = msgpack.unpackb(self._blocking.ask(pack([None, operation, body])))
        return result_of(ok, result)


class _Dealer:
    def __init__(self, path: str) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.connect(f"ipc://{path}")
        self._stirred = asyncio.Event()

    def send(self, message: bytes) -> None:
        try:
            self._socket.send(message, zmq.NOBLOCK)
        except zmq.ZMQError as error:
            raise Busy(f"the bus peer is gone or is not reading: {error}") from None
        self._stirred.set()  # Sending can swallow the descriptor's news of a message.

    async def serve(self, receive: Receive) -> None:
        loop, descriptor = asyncio.get_running_loop(), self._socket.fileno()
        loop.add_reader(descriptor, self._stirred.set)
        try:
            while True:
                self._stirred.clear()
                try:
                    message = self._socket.recv(zmq.NOBLOCK)
                except zmq.Again:
                    await self._stirred.wait()
                else:
                    await receive(message, self.send)
        finally:
            loop.remove_reader(descriptor)
            self._socket.close()
