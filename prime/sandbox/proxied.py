"""Gives a sandbox's proxy the sockets that listen on that sandbox's loopback.

The sandbox opens them before it runs anything, and hands them out. So no process inside has to forward, no socket of
Prime's is shown there, and the proxy knows its caller by the listener.
"""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bridges.host.sandboxes import Proxy


@contextmanager
def proxied(proxy: Proxy | None) -> Iterator[int | None]:
    """Run the proxy for as long as the block lasts. Give the descriptor to which the sandbox sends its listeners."""
    if proxy is None:
        yield None
        return
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    serving = asyncio.create_task(_serve(proxy, ours))
    serving.add_done_callback(lambda _: ours.close())
    with theirs:
        try:
            yield theirs.fileno()
        finally:
            serving.cancel()


async def _serve(proxy: Proxy, line: socket.socket) -> None:
    loop, has_come = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(line, has_come.set)
    try:
        await has_come.wait()
    finally:
        loop.remove_reader(line)
    _, descriptors, _, _ = socket.recv_fds(line, 1, len(proxy.addresses))
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.socket(fileno=descriptor)) for descriptor in descriptors]
        for listener in listeners:
            listener.set_inheritable(False)
        await proxy.serve(listeners)
