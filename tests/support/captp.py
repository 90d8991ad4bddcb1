"""CapTP sessions joined by queues, with no loop and no sockets, and a peer that writes its messages by hand."""

import asyncio
import socket
from collections import deque
from contextlib import asynccontextmanager
from functools import wraps

from bridges.ocapn import conformance
from bridges.ocapn.captp import Session
from bridges.ocapn.handshake import SigningKey, hello
from bridges.ocapn.limits import DEFAULT
from bridges.ocapn.locators import Peer, Sturdyref
from bridges.ocapn.netlayers.sockets import UnixNetlayer
from bridges.ocapn.netlayers.websocket import WebSocketNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.syrup import Symbol, decode, encode, record
from bridges.ocapn.vat import Vat

HELLO = encode(hello(SigningKey(), Peer("test", "by-hand")))


def in_loop(test):
    @wraps(test)
    def run(*args, **fixtures):
        asyncio.run(asyncio.wait_for(test(*args, **fixtures), 120))

    return run


async def soon(condition):
    while not condition():
        await asyncio.sleep(0.005)


def open_websocket(zoo):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    zoo.configure({"ocapn.websocket": f"127.0.0.1:{port}"})
    return port


@asynccontextmanager
async def holding(export, via="unix"):
    async with Node(Vat(), UnixNetlayer(), WebSocketNetlayer(), may_dial=lambda peer: True) as node:
        yield await node.enliven(Sturdyref.parse(export["sturdyrefs"][via]))


def still_vat():
    """Its turns run only when the test says so."""
    return Vat(schedule=lambda run: None)


def drain(vat):
    while not vat.run():
        pass


def outcome(promise):
    """`(ok, value)`, or None while it is pending."""
    seen = []
    promise.listen(lambda *result: seen.append(result))
    drain(promise.vat)
    return seen[0] if seen else None


def why(promise):
    ok, reason = outcome(promise)
    assert not ok, reason
    return reason[1]


class Pair:
    """A client and a server, which has the conformance objects and whatever else is put in `served`."""

    def __init__(self, limits=DEFAULT):
        self.up, self.down = deque(), deque()
        self.served = conformance.objects(vat := still_vat())
        self.server = Session(vat, Peer("test", "server"), self.served.get, self.down.append, limits=limits)
        self.client = Session(still_vat(), Peer("test", "client"), {}.get, self.up.append, limits=limits)
        self.client.greet()
        self.settle()

    def step(self, upward):
        queue, session = (self.up, self.server) if upward else (self.down, self.client)
        if queue:
            session.receive(queue.popleft())
        drain(session.vat)

    def settle(self):
        while True:
            self.step(True)
            self.step(False)
            if not self.up and not self.down:
                return

    def serve(self, behaviour):
        self.served[b"it"] = self.server.vat.spawn(behaviour)
        return self.result(self.client.fetch(b"it"))

    def outcome(self, promise):
        self.settle()
        return outcome(promise)

    def result(self, promise):
        ok, value = self.outcome(promise)
        assert ok, value
        return value

    def collect(self):
        for _ in range(4):
            self.client.collect()
            self.server.collect()
            self.settle()


class ByHand:
    """A session whose peer is the test. Export 1 is `behaviour`."""

    def __init__(self, behaviour=lambda *args: list(args), limits=DEFAULT, greeted=True):
        self.heard = []
        self.vat = vat = still_vat()
        self.session = Session(vat, Peer("test", "server"), {}.get, self._hear, limits=limits)
        self.session.exports.add(vat.spawn(behaviour))
        if greeted:
            self.say(HELLO)
            self.heard.clear()

    def _hear(self, message):
        self.heard.append(decode(message))

    def say(self, message):
        self.session.receive(message if isinstance(message, bytes) else encode(message))
        drain(self.vat)

    def deliver(self, *args, to=None, at=False, resolver=False):
        reply_to = False if resolver is False else record("desc:import-object", resolver)
        self.say(record("op:deliver", to or record("desc:export", 1), list(args), at, reply_to))

    def replies(self):
        return [message.fields[1] for message in self.heard if message.label == Symbol("op:deliver")]
