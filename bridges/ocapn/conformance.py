"""Serves the objects that the official OCapN test suite expects of a peer."""

import asyncio
from collections.abc import Callable

from bridges.ocapn.locators import Peer
from bridges.ocapn.netlayers.sockets import TcpTestingNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Broken, Promise, Ref, Vat, failure

CAR_FACTORY_BUILDER = b"JadQ0++RzsD4M+40uLxTWVaVqM10DcBJ"
ECHO = b"IO58l1laTyhcrgDKbEzFOO32MDd6zE5w"
GREETER = b"VMDDd1voKWarCe2GvgLbxbVFysNzRPzx"
PROMISE_MAKER = b"IokCxYmMj04nos2JN1TDoY1bT8dXh6Lr"
ENLIVENER = b"gi02I1qghIwPiKGKleCQAOhpy3ZtYRpB"


def objects(vat: Vat) -> dict[bytes, Ref]:
    """Make the suite's objects, but for the enlivener, which needs a node."""

    def make_car(*order: object) -> Ref:
        match order:
            case ([Symbol(colour), Symbol(model)],):
                return vat.spawn(lambda *_: f"Vroom! I am a {colour} {model} car!")
        raise Broken(failure("a car needs a colour and a model"))

    def greet(whom: object = None, *_: object) -> Promise:
        if not isinstance(whom, Ref):
            raise Broken(failure("only a reference can be greeted"))
        return whom.send("Hello")

    return {
        CAR_FACTORY_BUILDER: vat.spawn(lambda *_: vat.spawn(make_car)),
        ECHO: vat.spawn(lambda *args: list(args)),
        GREETER: vat.spawn(greet),
        PROMISE_MAKER: vat.spawn(lambda *_: [promise := Promise(vat), promise.resolver()]),
    }


def is_loopback(peer: Peer) -> bool:
    return (peer.hints or {}).get("host") in ("127.0.0.1", "::1", "localhost")


async def serve(port: int, announce: Callable[[str], object]) -> None:
    """Serve the suite's objects until cancelled. It listens on loopback, and dials nothing else."""
    served = objects(vat := Vat())
    async with Node(vat, TcpTestingNetlayer(port), locate=served.get, may_dial=is_loopback) as node:
        served[ENLIVENER] = node.enlivener()
        announce(node.location().uri())
        await asyncio.Event().wait()
