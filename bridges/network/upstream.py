"""The proxy's side towards servers: it dials checked addresses, and takes secrets out of what comes back."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import closing

import h11
import httpx

from bridges.authority.echoes import Echoes
from bridges.host import fetch, hosts
from bridges.host.inflating import inflated
from bridges.host.outer_proxy import proxy_for
from bridges.host.outer_tunnel import FAULTS, dial_through
from bridges.host.web_rules import Request
from bridges.network.peer import Broken, Peer
from bridges.network.spool import Body
from bridges.web.reach import Reach
from zoolib.errors import ZooError
from zoolib.text import one_line

Headers = list[tuple[bytes, bytes]]
HOP_BY_HOP = frozenset(
    """connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding
    upgrade http2-settings alt-svc""".split()
)


class Upstream:
    """The connection that serves one of a program's own. It is kept for the next read from the same server."""

    def __init__(self) -> None:
        self._peer: Peer | None = None
        self._origin, self._address, self._is_used = "", "", False

    async def connect(self, reach: Reach, url: httpx.URL, request: Request) -> None:
        """Make ready for a request. A write gets a new connection, since a failure on an old one is no clear no."""
        origin = f"{url.scheme}://{request.place}"
        proxy = reach.by_outer_proxy and proxy_for(origin, "")
        is_same = origin == self._origin and request.is_read and (proxy or reach.may_dial(request, self._address))
        if self._peer and is_same and self._peer.start_next():
            self._is_used = True
            return
        self.close()
        if proxy:
            self._peer = await _dial_through(proxy, request.place)
        else:
            self._peer, self._address = await _dial(request.place, await reach.addresses(request))
        self._origin, self._is_used = origin, False
        if url.scheme == "https":
            await self._peer.start_tls(await asyncio.to_thread(fetch.trust), request.place.host)

    async def ask(self, head: h11.Request, body: Body) -> h11.Response | None:
        """Send a request, and give the head of its response. None means that a kept connection had been closed."""
        peer = self._peer
        assert peer
        try:
            await _send(peer, head, body)
            while isinstance(event := await peer.next_event(), h11.InformationalResponse):
                pass
            if not isinstance(event, h11.Response):
                raise Broken(peer, "it gave no answer")
        except Broken:
            self.close()
            if self._is_used:
                return None
            raise
        return event

    def body(self) -> AsyncIterator[bytes]:
        assert self._peer
        return self._peer.body()

    def close(self) -> None:
        if self._peer:
            self._peer.close()
        self._peer, self._origin = None, ""


async def _dial(place: hosts.Place, addresses: Sequence[str]) -> tuple[Peer, str]:
    failure = ""
    for address in addresses:
        peer = None
        try:
            peer = Peer(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET), place.entry, h11.CLIENT)
            async with asyncio.timeout(fetch.CONNECT_SECONDS):
                await asyncio.get_running_loop().sock_connect(peer.socket, (address, place.port))
            return peer, address
        except BaseException as error:
            if peer:
                peer.close()
            if not isinstance(error, OSError):
                raise
            failure = str(error) or "it does not answer"
    raise ZooError(f"cannot connect to {place.entry}: {one_line(failure)}")


async def _dial_through(proxy: str, place: hosts.Place) -> Peer:
    assert place.port
    try:
        _, writer = await asyncio.wait_for(dial_through(proxy, place.host, place.port), fetch.CONNECT_SECONDS)
    except FAULTS as error:
        why = one_line(str(error) or "it does not answer")
        raise ZooError(f"cannot connect to {place.entry} through your proxy: {why}") from None
    with closing(writer):
        return Peer(writer.get_extra_info("socket").dup(), place.entry, h11.CLIENT)


async def _send(peer: Peer, head: h11.Request, body: Body) -> None:
    await peer.send(head)
    try:
        async for block in body.stream():
            await peer.send(h11.Data(block))
        await peer.send(h11.EndOfMessage())
    except Broken:
        pass  # A server may refuse before it has read all. If it has left no answer, reading says so.


def header(response: h11.Response, name: bytes) -> str:
    return b", ".join(value for each, value in response.headers if each == name).decode("latin-1")


def passed_on(
    response: h11.Response, blocks: AsyncIterator[bytes], secrets: set[str]
) -> tuple[h11.Response, AsyncIterator[bytes]]:
    """Give a response as the program gets it. If it could hold a secret, it is inflated and masked."""
    dropped = {name.encode() for name in HOP_BY_HOP}
    if header(response, b"transfer-encoding"):
        dropped.add(b"content-length")
    echoes, coding = Echoes(secrets, keep_length=True), header(response, b"content-encoding").strip().lower()
    if echoes and coding not in ("", "identity"):
        dropped |= {b"content-encoding", b"content-length"}
        blocks = inflated(blocks, coding)
    headers = [
        (name, echoes.whole(value))
        for name, value in response.headers.raw_items()
        if name.lower() not in dropped and echoes.whole(name) == name
    ]
    head = h11.Response(status_code=response.status_code, headers=headers, reason=echoes.whole(response.reason))
    return head, _masked(blocks, echoes) if echoes else blocks


async def _masked(blocks: AsyncIterator[bytes], echoes: Echoes) -> AsyncIterator[bytes]:
    async for block in blocks:
        yield echoes.feed(block)
    yield echoes.flush()
