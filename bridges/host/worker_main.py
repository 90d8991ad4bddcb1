"""The main function of a worker's process. `workers.py` is Prime's end."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import NoReturn, Protocol

from bridges.host import calling
from bridges.host.pipes import PipeConnection
from bridges.host.worker_calls import METHODS, READY
from bridges.ocapn.limits import DEFAULT, Limits
from bridges.ocapn.locators import Peer
from bridges.ocapn.vat import Behaviour, Ref, Vat, methods
from zoolib.errors import ZooError


class Worker(Protocol):
    def served(self) -> Mapping[str, Behaviour]:
        """Give the methods that Prime may call."""

    async def live(self) -> str:
        """Do the worker's own work until it fails, and say why it did. One that only answers calls has none."""
        return await asyncio.Future[str]()


def work(build: Callable[[Ref], Worker], limits: Limits = DEFAULT) -> NoReturn:
    """Run the worker that `build` makes from Prime's methods. The last line of standard error tells why it ended."""
    wire = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints must not reach the wire.
    try:
        why = asyncio.new_event_loop().run_until_complete(_run(build, wire, limits))
    except ZooError as error:
        why = str(error)
    except Exception as error:  # noqa: BLE001 - The process's boundary; Prime reports it.
        why = f"{type(error).__name__}: {error}"
    print("\n" + " ".join(why.split())[:2000], file=sys.stderr, flush=True)
    os._exit(1)


async def _run(build: Callable[[Ref], Worker], wire: int, limits: Limits) -> str:
    loop, reader, vat = asyncio.get_running_loop(), asyncio.StreamReader(), Vat()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin.buffer)
    writer, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(wire, "wb"))
    exported: dict[bytes, Ref] = {}
    link = PipeConnection(reader, writer, limits).link(vat, Peer("worker", "pipe"), exported.get)
    worker = build(link.fetch(METHODS))
    exported[METHODS] = vat.spawn(methods({**worker.served(), READY: lambda _: calling.pack(None)}))
    lives: list[Awaitable[str]] = [link.serve(), worker.live()]
    done, _ = await asyncio.wait(map(asyncio.ensure_future, lives), return_when=asyncio.FIRST_COMPLETED)
    return done.pop().result()
